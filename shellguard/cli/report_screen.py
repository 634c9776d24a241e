"""A report as text that fits one screen."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, zip_longest
from typing import TypeVar

from msgspec import Struct

from shellguard.cli import report_words as words
from shellguard.cli.common import paint
from shellguard.report.building import Push, Report
from shellguard.report.changes import FileChange
from shellguard.report.commits import Commit
from shellguard.report.findings import Finding
from shellguard.report.refusals import Refusal
from shellguard.system import locations
from shellguard.system.messages import counted, plain
from shellguard.undo.wording import short_path

T = TypeVar("T")
Item = Callable[[], list[str]]  # its lines, which are made only if there may be room for them

_LETTER_COLOURS = {"A": "allow", "M": "ask", "D": "deny"}
_BAR = 10


class _Section(Struct):
    title: str
    items: Sequence[Item]
    share: int = 1  # of the room, in items for each round
    colour: str = "bold"
    goes_first: bool = False  # in each round
    shown: list[list[str]] = []

    def lines(self) -> list[str]:
        title, _, rest = self.title.partition(":")
        more = len(self.items) - len(self.shown)
        heading = paint(title, self.colour) + (rest and f":{rest}")
        return [heading, *chain.from_iterable(self.shown), *([paint(f"  and {more:,} more", "dim")] if more else [])]


def screen(report: Report, height: int, width: int, *, has_others: bool) -> list[str]:
    """With a `width` of 0, no line is cut. `has_others`: the project has more sessions than these."""
    rows = _Rows(report, width)
    sections = list(rows.sections())
    head, foot = [rows.headline()], [*rows.reach(), *rows.notes()]
    is_spaced = height >= 36
    gaps = len(sections) + 1 if is_spaced else 0
    ending = rows.ending(has_others)
    _share_out(sections, height - len(head) - len(foot) - len(ending) - gaps)
    blocks = [head, *(each.lines() for each in sections), [*foot, *ending]]
    return [line for number, block in enumerate(blocks) for line in ([""] if number and is_spaced else []) + block]


def _share_out(sections: list[_Section], room: int) -> None:
    """In rounds, so that no section pushes another out. One that is not shown whole takes a line to say so."""
    room -= sum(1 + bool(each.items) for each in sections)
    growing = sorted((each for each in sections if each.items), key=lambda each: not each.goes_first)
    while growing:
        for section in growing[:]:
            for _ in range(section.share if section.shown else 1):
                lines = section.items[len(section.shown)]()
                is_last = len(section.shown) + 1 == len(section.items)
                fits = len(lines) - is_last <= room
                if fits:
                    section.shown.append(lines)
                    room -= len(lines) - is_last
                if is_last or not fits:
                    growing.remove(section)
                    break


def _in_turns(items: Sequence[T], kind: Callable[[T], object]) -> list[T]:
    """The first of each kind, then the second of each, so that many of one kind do not hide another."""
    by_kind: defaultdict[object, list[T]] = defaultdict(list)
    for item in items:
        by_kind[kind(item)].append(item)
    return [item for turn in zip_longest(*by_kind.values()) for item in turn if item is not None]


def _also(earlier: Sequence[str]) -> str:
    """The other steps, without which an undo of the latest takes back only a part."""
    return f"and {earlier[0]}" if len(earlier) == 1 else f"and {len(earlier):,} more steps" if earlier else ""


class _Rows:
    def __init__(self, report: Report, width: int) -> None:
        self._report = report
        self._width = width
        self._home = f" {locations.home(os.environ)}/"
        self._name_width = min(
            max((len(plain(each.name)) for each in report.changes.files), default=0), (width or 120) - 52
        )
        self._most_lines = max((each.added + each.removed for each in report.line_counts.values()), default=0)

    def _cut(self, text: str, beside: int = 0) -> str:
        """`beside` is how many columns the rest of its line takes."""
        return plain(plain(text.replace(self._home, " ~/")), max(self._width - beside, 20) if self._width else 0)

    def _row(self, step: str | None, text: str, end: str = "") -> str:
        end = end and "  " + self._cut(end, self._width // 2)
        return f"  {paint(step or '    ', 'ask')}  {self._cut(text, 8 + len(end))}{paint(end, 'dim') if end else ''}"

    def headline(self) -> str:
        sessions = self._report.sessions
        which = (
            f"session {sessions[0]}"
            if len(sessions) == 1
            else f"sessions {', '.join(sessions[:3])}" + (" and more" if sessions[3:] else "")
        )
        return paint(self._cut(f"{words.headline(self._report)}, {which}"), "bold")

    def sections(self) -> Iterator[_Section]:
        report, changes = self._report, self._report.changes
        findings = _in_turns([each for each in report.findings if not each.minor], lambda each: each.kind)
        if findings := findings + [each for each in report.findings if each.minor]:
            yield _Section("Deserves a look", [partial(self._finding, each) for each in findings], 2, "deny", True)
        items: list[Item] = [partial(self._rename, number) for number in range(len(changes.renames))]
        items += [partial(self._file, each) for each in words.by_size(report)]
        yield _Section(self._cut(f"Files: {words.file_totals(report)}"), items)
        if report.commits or report.pushes:
            pushes = f"{len(report.pushes):,} push{'' if len(report.pushes) == 1 else 'es'}"
            both: list[Push | Commit] = [*reversed(report.pushes), *reversed(report.commits)]
            latest = _in_turns(both, type)
            items = [partial(self._push, e) if isinstance(e, Push) else partial(self._commit, e) for e in latest]
            yield _Section(f"Git: {counted(len(report.commits), 'commit')}, {pushes}", items)
        if refusals := _in_turns(report.refusals, lambda each: each.rule):
            total = counted(sum(each.count for each in refusals), "time")
            yield _Section(f"Refused: {total}", [partial(self._refusal, each) for each in refusals], goes_first=True)

    def _finding(self, finding: Finding) -> list[str]:
        *earlier, latest = finding.steps or [""]
        text = f"{finding.text}: {finding.command}" if finding.command else finding.text
        return [self._row(latest, text, _also(earlier))]

    def _file(self, change: FileChange) -> list[str]:
        letter, counts = words.LETTERS[change.status], self._report.line_counts.get(change.path)
        name, limit = plain(change.name), self._name_width
        name = f"\u2026{name[1 - limit :]}" if self._width and len(name) > limit > 1 else name
        row = f"  {paint(change.steps[-1].id, 'ask')}  {paint(letter, _LETTER_COLOURS[letter])} {name:<{limit}}"
        also = _also(list(dict.fromkeys(step.id for step in change.steps))[:-1])
        also = also and paint(f"  {also}", "dim")
        if counts is None:
            return [(row + also).rstrip()]
        scale = min(_BAR / max(self._most_lines, 1), 1)
        added, removed = (max(round(count * scale), min(count, 1)) for count in (counts.added, counts.removed))
        number = f"{counts.added + counts.removed:>{len(str(self._most_lines))}}"
        return [f"{row} | {number} {paint('+' * added, 'allow')}{paint('-' * removed, 'deny')}".rstrip() + also]

    def _rename(self, number: int) -> list[str]:
        rename, project = self._report.changes.renames[number], self._report.project
        names = [short_path(each, project) + "/" for each in (rename.entry.source, rename.entry.path)]
        return [self._row(rename.step.id, "R " + " -> ".join(names))]

    def _commit(self, commit: Commit) -> list[str]:
        return [self._row(commit.step, f"{commit.id[:8]} {commit.subject}", commit.branch)]

    def _push(self, push: Push) -> list[str]:
        return [self._row(push.step, push.text, words.outcome(push))]

    def _refusal(self, refusal: Refusal) -> list[str]:
        remedy, rule = self._report.remedies.of(refusal), "  " + self._cut(f"[{refusal.rule}]", self._width // 2)
        how = (
            f"allow: {remedy.command}" + (remedy.remark and f"  # {remedy.remark}") if remedy.command else remedy.remark
        )
        count = f"{refusal.count:>3}\u00d7"
        text = self._cut(words.within(self._report.project, refusal.text), 4 + len(count) + len(rule))
        return [f"  {count}  {text}{paint(rule, 'dim')}", f"        {self._cut(how, 8)}"]

    def reach(self) -> Iterator[str]:
        report = self._report
        hosts = [words.times(host, count) for host, count in report.hosts.items()]
        approved = [each.subject for each in report.approved]
        generated = sorted(report.changes.generated.items(), key=lambda pair: -pair[1].total())
        folders = [f"{short_path(folder, report.project)}/ ({words.tally(counts)})" for folder, counts in generated]
        for title, items in (
            ("Generated", folders),
            ("Hosts", hosts),
            ("Credentials", words.credentials(report)),
            ("Approved", approved),
        ):
            if items:
                yield f"{paint(title, 'bold')}: {self._listed(items, len(title) + 2)}"

    def _listed(self, items: Sequence[str], beside: int) -> str:
        count, room = len(items), self._width - beside
        if self._width and len(plain(", ".join(items))) > room:
            room, count = room - len(f" and {len(items):,} more"), 1
            while count < len(items) and len(plain(", ".join(items[: count + 1]))) <= room:
                count += 1
        more = f" and {len(items) - count:,} more" if items[count:] else ""
        return self._cut(", ".join(items[:count]), beside + len(more)) + more

    def notes(self) -> list[str]:
        notes = self._report.notes
        notes = [*notes[:2], f"and {len(notes) - 2} more"] if self._width and notes[3:] else notes
        return [f"{paint('Note', 'ask')}: {self._cut(each, 6)}" for each in notes]

    def ending(self, has_others: bool) -> list[str]:
        lines = []
        if self._report.steps:
            everything = self._report.undo_all
            lines.append(
                "Next: shellguard diff STEP, or undo STEP" + (f". For all of it: {everything}" if everything else "")
            )
        lines.append(
            "More: shellguard report --all, --html FILE" + (", or --since 1d for other sessions" if has_others else "")
        )
        return [paint(self._cut(each), "dim") for each in lines]
