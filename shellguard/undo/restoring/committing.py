"""Carries out a plan in one transaction, and records that as a step of its own."""

import os
import stat
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress

from shellguard.system import signals
from shellguard.system.paths import ancestors
from shellguard.system.transactions.operations import (
    ConflictError,
    Delete,
    DeleteTree,
    MakeFolder,
    Move,
    Operation,
    PutFile,
    PutLink,
    PutTree,
    RemoveFolder,
    SetMode,
)
from shellguard.system.transactions.transaction import Transaction, UnsettledError
from shellguard.undo import pruning
from shellguard.undo.contents import Content
from shellguard.undo.recording.watching import Recording
from shellguard.undo.restoring.planning import Plan
from shellguard.undo.scope import Scope
from shellguard.undo.store import Step, Store
from shellguard.undo.versions import ABSENT

_MOVED_FROM = 1 << 20  # bytes. A smaller file that was renamed comes back as a copy, with a new time


def restore(
    store: Store, scope: Scope, plan: Plan, step: Step, notices: list[str], progress: Callable[[], None]
) -> Step | None:
    """Returns the new step. Adds to `notices` what the user is to be told, whether or not it succeeds.

    Raises ConflictError, SignalError, CannotSaveError, TransactionError or OSError with nothing changed, or else
    UnsettledError. Once the change is made, signals are ignored.
    """
    paths = [*plan.wanted, *(path for each in plan.renames for path in (each.source, each.path))]
    root = os.path.commonpath([step.project, *{os.path.dirname(path) for path in paths}])
    everywhere = Scope(settings=scope.settings, places=[*scope.places, *{_top(path) for path in paths}])
    recording = Recording(store, everywhere, step, is_strict=True, is_limited=False)
    transaction = Transaction(store.state_dir, step.project, f"the {step.text.partition(':')[0]}", root=root)
    try:
        with transaction:
            recording.begin()
            operations = _Operations(plan, root, recording, transaction).all
            with signals.held():
                transaction.commit(operations, progress=progress)
                signals.ignore()
                del operations
                plan.release()
                try:
                    recording.settle(is_listed_anyway=True)
                except OSError as error:
                    notices.append(f"it is done, but is not in the history yet: {error.strerror}")
                    recording.leave()
                    return None
    except UnsettledError:
        recording.leave()
        raise
    except ConflictError as error:
        raise ConflictError(*(os.path.join(root, path) for path in error.paths)) from None
    finally:
        notices += transaction.notices
        recording.close()
    with suppress(OSError):  # the next command gives up what is too much, by its own policy
        pruning.count_in(store, scope.settings, recording.step.size + recording.step.generated_size)
    return recording.step


def _top(path: str) -> str:
    return "/" + path.split("/")[1]


def _parent(path: str) -> str:
    return path.rpartition("/")[0]


class _Operations:
    """Turns a plan into operations, and saves all that they replace."""

    def __init__(self, plan: Plan, root: str, recording: Recording, transaction: Transaction) -> None:
        self._wanted, self._now = plan.wanted, plan.now
        self._recording = recording
        self._transaction = transaction
        self._start = len(root.rstrip("/")) + 1
        self._changed: list[str] = []
        moves = {each.path: each.source for each in plan.renames} | self._file_moves()
        moved = {*moves, *moves.values()}
        self._above_moves = {folder for path in moved for folder in ancestors(_parent(path))}
        self._tops: dict[str, str] = {"": ""}
        trees: dict[str, list[str]] = {}
        singles = []
        for path in self._wanted:
            if top := self._tree_of(_parent(path)):
                trees.setdefault(top, []).append(path)
            elif path not in moved:
                singles.append(path)
        for path, content in self._wanted.items():
            if content.live and content.live != path and path not in moves:
                self._keep_source(content.live)
        self.all = [each for path in sorted(singles) for each in self._single(path, trees.get(path, []))]
        for path, source in moves.items():
            recording.renaming(source, path)
            self.all.append(Move(self._name(path), self._name(source)))
        if self._changed:
            raise ConflictError(*map(self._name, self._changed))

    def _name(self, path: str) -> str:
        return path[self._start :]

    def _file_moves(self) -> dict[str, str]:
        """The sources by their targets, of files that are large or have other names."""
        uses, moves = Counter(content.live for content in self._wanted.values() if content.live), {}
        for path, content in self._wanted.items():
            source = content.live
            if (
                source in self._wanted
                and uses[source] == 1
                and self._now[path] == ABSENT
                and self._now[source].mode == content.version.mode
                and not any(self._wanted[each].version.mode for each in ancestors(source) if each in self._wanted)
                and (status := self._recording.disk.status(source))
                and (status.st_size >= _MOVED_FROM or status.st_nlink > 1)
            ):
                moves[path] = source
        return moves

    def _is_tree(self, path: str) -> bool:
        """Whether it is a folder that comes or goes whole."""
        content = self._wanted.get(path)
        is_changing = content is not None and content.version.is_folder != self._now[path].is_folder
        return is_changing and path not in self._above_moves

    def _tree_of(self, folder: str) -> str:
        """The outermost tree that holds it or is it, if any."""
        if (top := self._tops.get(folder)) is None:
            top = self._tops[folder] = self._tree_of(_parent(folder)) or (folder if self._is_tree(folder) else "")
        return top

    def _check(self, path: str) -> None:
        if self._recording.disk.version(path) != self._now.get(path, ABSENT):
            self._changed.append(path)

    def _keep_source(self, path: str) -> None:
        """The transaction reads only the store's files, since the agent may swap any other."""
        self._check(path)
        content = self._wanted.get(path)
        is_replaced = content is not None and content.live != path and not content.is_in_place
        (self._recording.removing if is_replaced else self._recording.writing)(path)

    def _single(self, path: str, beneath: list[str]) -> Iterator[Operation]:
        signals.check()
        recording, name = self._recording, self._name(path)
        content, now = self._wanted[path], self._now[path]
        version, is_tree = content.version, self._is_tree(path)
        self._transaction.look(name, whole=is_tree)
        self._check(path)
        if content.live == path or (version.is_folder and now.is_folder):
            recording.altering(path)
            yield SetMode(name, stat.S_IMODE(version.mode))
            return
        (recording.writing if content.is_in_place else recording.removing)(path)
        if now.is_folder:
            for each, status in recording.disk.walk(path) if is_tree else ():
                if recording.disk.version_of(each, status) != self._now.get(each, ABSENT):
                    self._changed.append(each)
                recording.removing(each)
            yield DeleteTree(name) if is_tree else RemoveFolder(name)
        elif now.mode and not version.mode:
            yield Delete(name)
        if version.is_folder:
            recording.making_folder(path)
            count = sum(not self._wanted[each].version.is_folder for each in beneath)
            yield PutTree(name, content=self._tree_content(beneath), count=count) if is_tree else MakeFolder(name)
            yield SetMode(name, stat.S_IMODE(version.mode))
        elif version.mode:
            yield self._put(path, content)

    def _tree_content(self, paths: list[str]) -> Iterator[PutFile | PutLink | MakeFolder | SetMode]:
        folders = []
        for path in sorted(paths, key=_parent):
            content = self._wanted[path]
            if content.version.is_folder:
                folders.append(SetMode(self._name(path), stat.S_IMODE(content.version.mode)))
                yield MakeFolder(self._name(path))
            elif content.version.mode:
                yield self._put(path, content)
        yield from reversed(folders)

    def _put(self, path: str, content: Content) -> PutFile | PutLink:
        version = content.version
        if version.is_link:
            return PutLink(self._name(path), version.stamp)
        mode = stat.S_IMODE(version.mode)
        return PutFile(self._name(path), self._source(content), mode, keeps_hard_links=content.is_in_place)

    def _source(self, content: Content) -> str:
        if content.shelf:
            return content.saved
        store, identifier = self._recording.store, self._recording.step.id
        if content.data is None:
            if saved := store.saved(identifier, self._now[content.live].stamp):
                return saved
            raise ConflictError(self._name(content.live))
        path = f"{store.step_folder(identifier)}/written-{os.urandom(4).hex()}"
        with open(path, "xb") as file:
            file.write(content.data)
        return path
