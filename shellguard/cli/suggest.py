"""`shellguard policy suggest`, and `approve --always` for a request whose session has ended."""

import difflib
import os
import re
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from shellguard.api import Checker
from shellguard.audit.events import ApprovalEvent
from shellguard.audit.records import Record, read_records
from shellguard.audit.trail import Trail
from shellguard.cli import common, paging
from shellguard.cli.common import paint
from shellguard.policy import display, granting
from shellguard.policy.files.grants import YamlEntry, yaml_scalar
from shellguard.policy.granting import Addition, Draft
from shellguard.policy.loading import request_for
from shellguard.policy.permissions import Proposal
from shellguard.policy.sources import Request
from shellguard.protocol.control import Approved
from shellguard.protocol.inside import is_inside
from shellguard.report.activity import Activity
from shellguard.report.remedies import Remedies
from shellguard.report.suggestions import Suggestion, check_for, suggestions_of
from shellguard.supervisor.command.retries import make_place
from shellguard.system.errors import ShellguardError
from shellguard.system.messages import counted, plain

SUGGESTIONS_VERSION = 1
_MAX_SUGGESTED, _MAX_WITHHELD = 50, 20


def suggest(options: Namespace) -> int:
    if is_inside():
        raise ShellguardError(
            "the trail is out of reach inside the sandbox. The user can run this in another terminal."
        )
    if options.yes and not options.write:
        raise ShellguardError("--yes goes with --write")
    request = request_for(os.environ, os.getcwd(), policy=options.policy, project=options.project)
    remedies = Remedies(Checker(request, os.environ), os.environ)
    found = suggestions_of(Activity(read_records(os.environ, request.project)), remedies)
    tried = [each for each in found if not each.objection][:_MAX_SUGGESTED]
    _try_out(tried, request)
    suggested = sorted((each for each in tried if not each.objection), key=lambda each: each.permission.key)
    withheld = [each for each in found if each.objection]
    if more := len(found) - len(suggested) - len(withheld):
        common.warn(f"warning: {more:,} that were needed less often are left for a later run")
    if options.json:
        lists = {"suggested": [_fields(each) for each in suggested], "withheld": [_fields(each) for each in withheld]}
        common.print_json({"version": SUGGESTIONS_VERSION, **lists})
        return 0
    for line in (*_as_policy(suggested, request), *_withheld(withheld)):
        print(paint(plain(line), "dim") if line.lstrip().startswith("#") else plain(line))
    if suggested and not options.write:
        print(paint("# `shellguard policy suggest --write` stores these, or those that you choose.", "dim"))
    return _write(suggested, request, is_confirmed=options.yes) if options.write and suggested else 0


def _try_out(suggestions: Sequence[Suggestion], request: Request) -> None:
    """Gives an objection to each that would not do what it is for, or that would break the policy."""
    try:
        draft = Draft(_additions(suggestions, request), request, os.environ)
    except granting.UnstorableError:
        if len(suggestions) == 1:
            suggestions[0].objection = "no policy file can hold it"
        else:
            _try_out(suggestions[: len(suggestions) // 2], request)
            _try_out(suggestions[len(suggestions) // 2 :], request)
    else:
        for each in suggestions:
            each.objection = draft.objection_to(each.proposal)


def _fields(suggestion: Suggestion) -> dict[str, object]:
    permission = suggestion.permission
    counts = {
        "count": suggestion.refused + suggestion.approved,
        "refused": suggestion.refused,
        "approved": suggestion.approved,
    }
    why = (
        {"reason": suggestion.objection}
        if suggestion.objection
        else {"reason": suggestion.reason, "test": check_for(permission)}
    )
    return {"key": permission.key, "value": permission.value, "rule": suggestion.rule, **counts, **why}


def _tests(suggestion: Suggestion, request: Request) -> tuple[str, ...]:
    """`shellguard test` knows only commands, on a machine that lacks this one's paths."""
    text = str(suggestion.permission.value)
    is_portable = request.home not in text and request.project not in text
    return (text,) if suggestion.permission.key == "command.allow" and is_portable else ()


def _additions(suggestions: Sequence[Suggestion], request: Request) -> list[Addition]:
    return [Addition(each.proposal, each.rule, _tests(each, request)) for each in suggestions]


def _counts(suggestion: Suggestion) -> str:
    counts = {"refused": suggestion.refused, "approved": suggestion.approved}
    return (
        ", ".join(
            f"{what} {'once' if count == 1 else counted(count, 'time')}" for what, count in counts.items() if count
        )
        or "asked once"
    )


def _as_policy(suggestions: Sequence[Suggestion], request: Request) -> Iterator[str]:
    """They are in the order of their keys."""
    if not suggestions:
        yield f"# Nothing to suggest for {request.project}"
        return
    yield f"# {counted(len(suggestions), 'grant')} for {request.project}"
    if any(each.permission.key == "command.allow" for each in suggestions):
        yield "# An entry for a command allows just its words, but in any folder."
    yield "version: 1"
    above: list[str] = []
    for number, each in enumerate(suggestions, 1):
        entry = YamlEntry.of(each.permission)
        keys = entry.keys if entry.is_list else entry.keys[:-1]
        shared = next((n for n, key in enumerate(keys) if above[n : n + 1] != [key]), len(keys))
        yield from (f"{'  ' * depth}{keys[depth]}:" for depth in range(shared, len(keys)))
        above, indent = keys, "  " * len(keys)
        yield f"{indent}# {number}. {_counts(each)}, by {each.rule}. {each.reason}"
        yield f"{indent}# test: {check_for(each.permission)}"
        yield f"{indent}{'-' if entry.is_list else entry.keys[-1] + ':'} {entry.text}"
    if tests := [text for each in suggestions for text in _tests(each, request)]:
        yield from ("tests:", "  allow:", *(f"    - {yaml_scalar(text)}" for text in tests))


def _withheld(suggestions: Sequence[Suggestion]) -> Iterator[str]:
    """By what was refused, and not by the entry, which is not to be pasted."""
    for each in suggestions[:_MAX_WITHHELD]:
        yield f"# Not suggested, since {each.objection}: {plain(each.example, 100)} ({_counts(each)})"
    if more := len(suggestions[_MAX_WITHHELD:]):
        yield f"# Not suggested: {more:,} more, which --json lists"


def _write(suggestions: list[Suggestion], request: Request, *, is_confirmed: bool) -> int:
    draft = Draft(_additions(suggestions, request), request, os.environ)
    old, new = (os.fsdecode(each or b"").splitlines() for each in (draft.old, draft.new))
    print()
    for line in difflib.unified_diff(old, new, draft.path, draft.path, lineterm=""):
        print(paging.patch_line(os.fsencode(line)))
    if not (suggestions := suggestions if is_confirmed else _ask(suggestions)):
        return 1
    granting.store(_additions(suggestions, request), request, os.environ)
    for each in suggestions:
        _make_place(each.proposal)
    print(f"Added {counted(len(suggestions), 'grant')} to {plain(draft.path)}. Delete an entry there to take it back.")
    print(*(f"  {plain(display.entry(each.permission))}" for each in suggestions), sep="\n")
    return 0


def _ask(suggestions: list[Suggestion]) -> list[Suggestion]:
    if not sys.stdin.isatty():
        common.warn("nothing was written: there is no terminal to ask on, so it needs --yes")
        return []
    while True:
        try:
            answer = input("Write this? [y/N, or the numbers of the grants that you want] ").strip().lower()
        except EOFError:
            answer = ""
            print()
        except UnicodeDecodeError:
            continue
        if answer in ("y", "yes"):
            return suggestions
        if answer in ("", "n", "no"):
            print("Nothing was written.")
            return []
        numbers = set(re.split(r"[\s,]+", answer))
        chosen = [each for number, each in enumerate(suggestions, 1) if str(number) in numbers]
        if len(chosen) == len(numbers):
            return chosen
        print(f"Answer y or n, or give numbers from 1 to {len(suggestions)}, separated by spaces.")


def _make_place(proposal: Proposal) -> None:
    if proposal.place and not os.path.lexists(proposal.place.path):
        os.umask(umask := os.umask(0o077))
        make_place(proposal.place, umask)


def approve_recorded(identifier: str) -> Approved | None:
    """Stores the grant of a request that no session has any longer. None if the trail has none to store."""
    asked: Record | None = None
    for record in read_records(os.environ):
        if record.event == "approval" and record.request == identifier and record.proposal:
            asked = record
    if asked is None or asked.proposal is None:
        return None
    request = replace(request_for(os.environ, asked.project, project=asked.project), policy=asked.proposal.policy)
    try:
        checker = Checker(request, os.environ)
        if Remedies(checker, os.environ).is_denied(asked.proposal):
            raise granting.UnstorableError("the policy denies it by now, and no approval lifts a deny")
        path = granting.store([Addition(asked.proposal, str(asked.rule))], request, os.environ)
    except granting.UnstorableError as error:
        raise granting.UnstorableError(f"{identifier} cannot be stored: {error}") from None
    _make_place(asked.proposal)
    event = ApprovalEvent(request=identifier, subject=asked.subject, choice="always", verdict="allow", rule=asked.rule)
    endpoint = checker.policy.audit.otlp_endpoint
    Trail.of_user(os.environ, session="", project=asked.project, otlp_endpoint=endpoint).write([event])
    entries = list(map(display.entry, asked.proposal.permissions))
    return Approved(subject=asked.subject, choice="always", file=path, entries=entries)
