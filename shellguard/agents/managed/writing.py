"""Carries out a plan of `setup --managed`: all of it, or none."""

import os
import stat
from contextlib import ExitStack

from shellguard.agents.managed.planning import Plan
from shellguard.system import signals
from shellguard.system.files import replace_file


def apply(plan: Plan) -> None:
    """The programs come first, so that no agent finds settings which name a missing one."""
    with signals.held(), ExitStack() as taking_back:
        for path, content in plan.programs.items():
            _put(path, content, 0o755, taking_back)
        for changes, mode in ((plan.settings, 0o644), (plan.memories, 0o600)):
            for change in changes:
                text = change.after
                _put(change.path, None if text is None else text.encode(errors="surrogateescape"), mode, taking_back)
        taking_back.pop_all()


def _put(path: str, content: bytes | None, mode: int, taking_back: ExitStack) -> None:
    target = os.path.realpath(path)
    if not os.path.exists(target):
        if content is not None:
            _make_folder(os.path.dirname(target), taking_back)
            replace_file(target, content, mode)
            taking_back.callback(os.unlink, target)
        return
    with open(target, "rb") as file:
        old, old_mode = file.read(), stat.S_IMODE(os.fstat(file.fileno()).st_mode)
    if content is None:
        os.unlink(target)
    else:
        replace_file(target, content, mode if mode & stat.S_IXUSR else old_mode)  # settings may hold a token by now
    taking_back.callback(replace_file, target, old, old_mode)


def _make_folder(path: str, taking_back: ExitStack) -> None:
    """For all to read, whatever root's umask."""
    if not os.path.isdir(path):
        _make_folder(os.path.dirname(path), taking_back)
        os.mkdir(path, 0o755)
        taking_back.callback(os.rmdir, path)
        os.chmod(path, 0o755)
