"""How commands share a supervisor."""

import threading

from shellguard.gate import traffic
from shellguard.gate.traffic import Traffic


def in_thread(work):
    thread = threading.Thread(target=work)
    thread.start()
    return thread


def test_a_storm_waits_until_a_newcomer_is_served(monkeypatch):
    monkeypatch.setattr(traffic, "_HEAD_START_SECONDS", 200)
    shared = Traffic()
    shared.arrive()
    storm = in_thread(shared.give_way)
    storm.join(0.1)
    assert storm.is_alive()
    shared.settle()
    storm.join(100)
    assert not storm.is_alive()


def test_a_newcomer_that_is_never_served_holds_nobody_up():
    shared = Traffic()
    in_thread(shared.arrive).join()
    shared.give_way()
    shared.give_way()
    assert not shared.newcomers


def test_a_storm_does_not_wait_for_itself(monkeypatch):
    monkeypatch.setattr(traffic, "_HEAD_START_SECONDS", 1000)
    shared = Traffic()
    shared.arrive()
    shared.give_way()
    assert not shared.newcomers
