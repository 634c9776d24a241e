"""The store of steps."""

import os

from shellguard.undo.store import Store


def test_ids_grow_longer_when_the_short_ones_are_taken(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "urandom", bytes)  # so that there is one id of each length
    store = Store.of(str(tmp_path), "/project")
    assert [store.new_step() for _ in range(3)] == ["a2aa", "a2aaa", "a2aaaa"]
