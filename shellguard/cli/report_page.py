"""A report as one page, which has no script and loads nothing.

It is built as a tree, and every text goes in through `_add`, so none can become markup. The timeline has an item for
every command, so each of those is a tree of its own, which is written out before the next is built.
"""

import io
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from importlib.resources import files
from xml.etree.ElementTree import Element, SubElement, tostring

from shellguard.cli import report_words as words
from shellguard.report.activity import Line
from shellguard.report.building import Report
from shellguard.report.diffs import FileDiff
from shellguard.report.refusals import Refusal
from shellguard.system.messages import abridged, counted, plain
from shellguard.undo.store import Step
from shellguard.undo.wording import short_path

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"
_MAX_TEXT = 2000
_MAX_FILES, _MAX_STEP_FILES, _MAX_OPEN = 5000, 50, 5
_LINE_CLASSES = {"+": "added", "-": "removed", "@": "hunk"}


def _add(parent: Element, tag: str, text: str = "", kind: str = "", **attributes: str) -> Element:
    element = _element(tag, text, kind, **attributes)
    parent.append(element)
    return element


def _element(tag: str, text: str = "", kind: str = "", **attributes: str) -> Element:
    element = Element(tag, attributes | ({"class": kind} if kind else {}))
    cut = text if len(text) <= _MAX_TEXT else text[:_MAX_TEXT] + "\u2026"
    element.text = "\n".join("\t".join(map(plain, line.split("\t"))) for line in cut.split("\n"))
    return element


def _html(element: Element) -> bytes:
    return tostring(element, "unicode", method="html").encode()


def page(report: Report) -> bytes:
    root = Element("html", lang="en")
    head = _add(root, "head")
    _add(head, "meta", charset="utf-8")
    SubElement(head, "meta", {"http-equiv": "Content-Security-Policy", "content": _POLICY})
    _add(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    _add(head, "title", f"shellguard report: {os.path.basename(report.project)}")
    _add(head, "style").text = files(__package__).joinpath("report_page.css").read_text("utf-8")
    body = _Body(report, _add(root, "body"))
    body.fill()
    before, end_tag, after = _html(root).rpartition(b"</ol>")  # the timeline's
    output = io.BytesIO()
    output.write(b"<!doctype html>\n" + before)
    output.writelines(map(_html, body.timeline_items()))
    output.write(end_tag + after + b"\n")
    return output.getvalue()


class _Body:
    def __init__(self, report: Report, body: Element) -> None:
        self._report = report
        self._body = body

    def fill(self) -> None:
        report, header = self._report, _add(self._body, "header")
        _add(header, "h1", "Nothing has been recorded" if report.is_empty else words.headline(report))
        sessions = abridged(report.sessions, 3)
        _add(header, "p", f"{report.project}, session {sessions}" if sessions else report.project, "dim")
        for note in report.notes:
            _add(header, "p", f"Note: {note}.", "warn")
        self._nav = _add(header, "nav")
        if not report.is_empty:
            for part in (self._attention, self._refused, self._git, self._reach, self._files, self._timeline):
                part()

    def _section(self, name: str, title: str, remark: str = "") -> Element:
        _add(self._nav, "a", title, href=f"#{name}")
        section = _add(self._body, "section", id=name)
        _add(_add(section, "h2", title + " "), "small", remark)
        return section

    @staticmethod
    def _link(parent: Element, step: str | None) -> None:
        if step:
            _add(parent, "a", step, "step", href=f"#step-{step}")

    def _attention(self) -> None:
        if findings := self._report.findings:
            items = _add(self._section("attention", "Deserves a look"), "ul")
            for finding in findings:
                row = _add(items, "li", kind="row")
                main = _add(row, "span", finding.text + (": " if finding.command else ""), "main")
                _add(main, "code", finding.command)
                for step in finding.steps[-5:]:
                    self._link(row, step)

    def _refused(self) -> None:
        if refusals := self._report.refusals:
            total = counted(sum(each.count for each in refusals), "time")
            items = _add(self._section("refused", "Refused", total), "ul")
            for refusal in refusals:
                item, remedy = _add(items, "li"), self._report.remedies.of(refusal)
                row = _add(item, "div", kind="row")
                _add(row, "code", refusal.text, "main")
                _add(row, "span", words.times(refusal.rule, refusal.count), "bad")
                how = _add(item, "div", "To allow it: " if remedy.command else remedy.remark, "dim")
                if remedy.command:
                    _add(how, "code", remedy.command + (remedy.remark and f"  # {remedy.remark}"))

    def _git(self) -> None:
        if self._report.commits or self._report.pushes:
            items = _add(self._section("git", "Commits and pushes"), "ul")
            for commit in self._report.commits:
                row = _add(items, "li", kind="row")
                _add(row, "code", commit.id[:8], "dim")
                _add(row, "span", commit.subject, "main")
                _add(row, "span", commit.branch, "dim")
                self._link(row, commit.step)
            for push in self._report.pushes:
                row = _add(items, "li", kind="row")
                _add(row, "code", push.text, "main")
                _add(row, "span", words.outcome(push), "dim")
                self._link(row, push.step)

    def _reach(self) -> None:
        report = self._report
        for title, texts in (
            ("Hosts", [words.times(host, count) for host, count in report.hosts.items()]),
            ("Credentials", words.credentials(report)),
            ("Approved", [f"{each.subject}  # {each.choice}" for each in report.approved]),
        ):
            if texts:
                items = _add(self._section(title.lower(), title), "ul")
                for text in texts:
                    _add(_add(items, "li"), "code", text)

    def _files(self) -> None:
        report, changes = self._report, self._report.changes
        section = self._section("files", "Files", words.file_totals(report))
        if command := report.undo_all:
            _add(_add(section, "p", "To take it all back: ", "dim"), "code", command)
        items = _add(section, "ul")
        notable = {name for finding in report.findings for name in finding.paths}
        listed = sorted(changes.files, key=lambda each: each.name not in notable)[:_MAX_FILES]
        for number, diff in enumerate(report.diffs.texts(listed)):
            summary = self._diff(items, diff, is_open=number < _MAX_OPEN and len(diff.lines) < 60)
            _add(summary, "span", words.line_counts(report.line_counts.get(diff.change.path)), "dim")
            self._link(summary, diff.change.steps[-1].id)
        if more := len(changes.files) - len(listed):
            _add(items, "li", f"and {counted(more, 'more file')}", "dim")
        for rename in changes.renames:
            row = _add(items, "li", kind="row")
            names = [short_path(each, report.project) + "/" for each in (rename.entry.source, rename.entry.path)]
            _add(row, "code", " \u2192 ".join(names), "main")
            self._link(row, rename.step.id)
        for folder, counts in sorted(changes.generated.items()):
            row = _add(items, "li", kind="row")
            _add(row, "code", short_path(folder, report.project) + "/", "main")
            _add(row, "span", words.tally(counts), "dim")

    @staticmethod
    def _diff(items: Element, diff: FileDiff, *, is_open: bool) -> Element:
        """Returns its summary."""
        details = _add(_add(items, "li"), "details", **({"open": ""} if is_open else {}))
        summary, status = _add(details, "summary", kind="row"), diff.change.status
        _add(summary, "span", words.LETTERS[status], status, title=status)
        _add(summary, "code", plain(diff.change.name), "main")
        if diff.lines:
            block = _add(details, "pre")
            for line in diff.lines:
                _add(block, "span", line.removesuffix("\r"), _LINE_CLASSES.get(line[0], ""))
        if diff.remark or not diff.lines:
            _add(details, "p", diff.remark or "No line differs.", "dim")
        return summary

    def _timeline(self) -> None:
        _add(self._section("timeline", "Timeline", counted(self._report.commands, "command")), "ol")

    def timeline_items(self) -> Iterator[Element]:
        report = self._report
        refusals: defaultdict[Line, list[Refusal]] = defaultdict(list)
        for refusal in report.refusals:
            for each in refusal.lines:
                refusals[each].append(refusal)
        diffs = self._diffs_by_step()
        joined = {line.step.id for line in report.activity.lines if line.step}
        events: list[Line | Step] = [*report.activity.lines, *(s for s in report.all_steps if s.id not in joined)]
        day = None
        for event in sorted(events, key=_seconds):
            moment = datetime.fromtimestamp(_seconds(event))
            if day != (day := moment.date()):
                yield _element("li", moment.strftime("%Y-%m-%d"), "dim")
            line, step = (event, event.step) if isinstance(event, Line) else (None, event)
            item = _element(
                "li",
                kind="refused" if line and line.is_refused else "",
                **({"id": f"step-{step.id}"} if step else {}),
            )
            row = _add(item, "div", kind="row")
            _add(row, "time", moment.strftime("%H:%M:%S"))
            _add(row, "code", (event.record.text if isinstance(event, Line) else event.text).strip(), "main")
            if line:
                self._outcome(item, row, line, refusals.get(line, ()))
            if step:
                self._link(row, step.id)
                self._step(item, step, diffs.get(step.id, ()))
            yield item

    @staticmethod
    def _outcome(item: Element, row: Element, line: Line, refusals: Sequence[Refusal]) -> None:
        if line.is_refused:
            _add(row, "span", f"refused: {line.record.rule or 'it could not be read'}", "bad")
            return
        if line.passed:
            _add(row, "span", f"passed {line.passed}", "warn")
        if line.status:
            _add(row, "span", f"exit {line.status}", "bad")
        if line.seconds and line.seconds >= 1:
            _add(row, "span", words.duration(line.seconds), "dim")
        for refusal in refusals:
            _add(_add(item, "div", f"refused by {refusal.rule}: ", "bad"), "code", refusal.text)

    def _diffs_by_step(self) -> dict[str, list[FileDiff]]:
        report = self._report
        notable = {step for finding in report.findings for step in finding.steps}
        steps = sorted(report.steps, key=lambda step: step.id not in notable)
        by_step: defaultdict[str, list[FileDiff]] = defaultdict(list)
        for diff in report.diffs.texts([each for step in steps for each in report.files_of(step)[:_MAX_STEP_FILES]]):
            by_step[diff.change.steps[0].id].append(diff)
        return by_step

    def _step(self, item: Element, step: Step, diffs: Sequence[FileDiff]) -> None:
        if step.id in self._report.undone:
            _add(item, "div", "This step has been undone.", "dim")
            return
        details = _add(item, "details")
        names = ", ".join(plain(short_path(each.path, step.project)) for each in step.summary.listed[:4])
        more = " and more" if step.summary.listed[4:] or step.summary.unlisted else ""
        _add(details, "summary", names + more if names else "only git's own files", "dim")
        items = _add(details, "ul")
        for diff in diffs:
            self._diff(items, diff, is_open=len(diffs) <= _MAX_OPEN)
        _add(_add(details, "p", kind="dim"), "code", f"shellguard diff {step.id}\nshellguard undo {step.id}")


def _seconds(event: Line | Step) -> float:
    return event.time if isinstance(event, Line) else event.time / 1e9
