"""Keeps the store within its age and size, and above the floor of free space."""

import os
import time
from contextlib import suppress

from msgspec import Struct

from shellguard.policy.model import Undo
from shellguard.system.files import remove_tree
from shellguard.undo.space import Space, on_disk
from shellguard.undo.store import GENERATED, JournalError, Store, names_in, private

_COUNT_SECONDS = 600  # between two counts of a store that is within its limits
_ORPHAN_SECONDS = 3600  # for the folder of a step whose process was killed before it had a log
_OVERSIZED_SECONDS = 24 * 3600
_SLACK = 0.9  # of `max_size`, that a full store is cut down to


class Usage(Struct, frozen=True):
    size: int
    steps: int


class _Held(Struct, gc=False):
    """All that pruning needs of a step. A supervisor has one of these for every step of every project."""

    store: Store
    id: str
    time: int
    keep: float
    is_undo: bool
    size: int
    generated_size: int
    is_open: bool

    def give_up(self) -> None:
        self.store.give_up(self.id, self.time)


def _stores(root: str) -> list[Store]:
    with suppress(OSError):
        return [Store(path) for name in names_in(root) if os.path.isdir(path := f"{root}/{name}")]
    return []


def _held(store: Store) -> list[_Held]:
    held, logs, identifiers = [], set(), []
    with suppress(OSError):
        logs, identifiers = set(names_in(store.logs)), store.identifiers()
    for identifier in identifiers:
        with suppress(JournalError, OSError):
            if step := store.step(identifier):
                generated = 0 if store.has_lost_generated(step) else step.generated_size
                size = step.size + generated + on_disk(os.path.getsize(store.step_folder(identifier) + "/step"))
                is_undo, is_open = step.kind == "undo", identifier in logs
                held.append(_Held(store, identifier, step.time, step.keep, is_undo, size, generated, is_open))
    return held


def _mirror_size(store: Store) -> int:
    size = 0
    with suppress(OSError), os.scandir(store.mirror) as entries:
        size = sum(on_disk(entry.stat().st_size) for entry in entries)
    return size


def usage(root: str) -> Usage:
    """Of every project's steps, as far as they can be read."""
    held = [each for store in _stores(root) for each in _held(store)]
    return Usage(sum(each.size for each in held) + sum(map(_mirror_size, _stores(root))), len(held))


def count_in(store: Store, settings: Undo, size: int) -> bool:
    """Add a step's size to the latest count. Returns whether that takes the store past a limit."""
    total = size
    with suppress(OSError, ValueError), open(store.root + "/usage", "r+") as file:
        counted_at, known = file.read().split()
        total += int(known)
        file.seek(0)
        file.write(f"{counted_at} {total}")
    space = Space.at(store.root)
    return total > settings.max_size or (space.headroom < 0 and total > space.reserve)


def is_due(store: Store, settings: Undo) -> bool:
    with suppress(OSError, ValueError), open(store.root + "/usage") as file:
        return not 0 <= time.time() - int(file.read().partition(" ")[0]) < min(_COUNT_SECONDS, settings.keep)
    return True


def prune(own: Store, settings: Undo, room: int = 0) -> None:
    """Give up what is too old. Then, to get within the limits and have `room`: generated files, and the oldest steps.

    Another project's steps expire by the policy that they were made under. Raises OSError.
    """
    if not os.path.isdir(own.root):
        return
    held: list[_Held] = []
    for store in _stores(own.root):
        held += _expire(store, settings, is_own=store.folder == own.folder)
    held = _without_oversized(held, settings, is_pressed=Space.at(own.root).headroom < room)
    held.sort(key=lambda each: each.time)
    total = sum(each.size for each in held) + sum(map(_mirror_size, _stores(own.root)))
    space = Space.at(own.root)
    allowed = total if total <= settings.max_size else int(settings.max_size * _SLACK)
    allowed_by_disk = total + space.headroom - room
    for each in held:
        if total > min(allowed, allowed_by_disk) and each.generated_size and not each.is_open:
            remove_tree(f"{each.store.step_folder(each.id)}/{GENERATED}")
            total, each.size = total - each.generated_size, each.size - each.generated_size
    if total <= settings.max_size:  # generated files have been enough, and slack is not worth a step
        allowed = total
    for each in held[:-1]:
        if total > min(allowed, max(allowed_by_disk, space.reserve)) and not each.is_open:
            each.give_up()
            total -= each.size
    with suppress(OSError), open(own.root + "/usage", "w", opener=private) as file:
        file.write(f"{int(time.time())} {total}")


def _without_oversized(held: list[_Held], settings: Undo, *, is_pressed: bool) -> list[_Held]:
    """An undo saves past any limit. One that alone is too large pushes out no other step, and lasts for a day."""
    rest = []
    for each in held:
        if not each.is_undo or each.size - each.generated_size <= settings.max_size:
            rest.append(each)
        elif not each.is_open and (is_pressed or time.time() - each.time / 1e9 > _OVERSIZED_SECONDS):
            each.give_up()
    return rest


def expire(store: Store) -> None:
    """Give up each step that is older than its own policy kept it for. Raises OSError."""
    _expire(store, Undo(), is_own=False)


def _expire(store: Store, settings: Undo, *, is_own: bool) -> list[_Held]:
    """Returns the steps that stay."""
    now, held = time.time(), _held(store)
    for identifier in set(store.identifiers()) - {each.id for each in held} - set(names_in(store.logs)):
        with suppress(OSError):
            folder = store.step_folder(identifier)
            is_damaged = os.path.exists(folder + "/step")
            if now - os.path.getmtime(folder) > (settings.keep if is_damaged else _ORPHAN_SECONDS):
                store.remove(identifier)
    with suppress(OSError):
        if now - os.path.getmtime(store.mirror) > settings.keep and not names_in(store.logs):
            remove_tree(store.mirror)
    kept = []
    for each in held:
        if each.is_open or now - each.time / 1e9 <= (settings.keep if is_own else each.keep):
            kept.append(each)
        else:
            each.give_up()
    return kept
