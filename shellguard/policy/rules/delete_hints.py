"""Tells how a delete has come to aim at more than was meant, where the line shows that."""

from collections.abc import Sequence

from msgspec.structs import replace

from shellguard.analysis.report import Invocation
from shellguard.analysis.values import is_known, sketch
from shellguard.policy.rules.paths import PathPolicy
from shellguard.policy.verdict import Ruling

_DELETES = ("delete-outside", "delete-project", "delete-git", "empty-project")


def with_delete_hint(
    ruling: Ruling, invocation: Invocation, line: Sequence[Invocation], path_policy: PathPolicy
) -> Ruling:
    if ruling.rule not in _DELETES:
        return ruling
    if failing := next((each for each in line[:256] if each.failure), None):
        cause = f"`{sketch(' '.join(failing.argv))}` fails and prints no path, because {sketch(failing.failure)}."
        return replace(
            ruling, reason=f"{ruling.reason} {cause}", instead="Use a plain mktemp -d, with || exit after it."
        )
    names_home = any(
        path_policy.files.resolve(each.path) == path_policy.home
        for each in invocation.accesses[:256]
        if each.path.startswith("/")
    )
    if names_home and any(is_known(cwd) and path_policy.files.exists(cwd + "/~") for cwd in invocation.cwds):
        return replace(ruling, instead="~ is your home. For the folder named ~ that is here, write ./~")
    return ruling
