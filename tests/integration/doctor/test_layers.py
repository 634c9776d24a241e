"""`shellguard doctor` on the layers of the guard."""

import json

import pytest


@pytest.mark.linux
def test_doctor_reports_each_layer(anyone):
    report = json.loads(anyone.cli("doctor", "--json", check=True).stdout)
    states = {check["name"]: check["state"] for check in report["checks"]}
    assert {states[f"bwrap {layer}"] for layer in ("writes", "secrets", "network", "gate", "capture")} == {"ok"}


def test_doctor_says_when_undo_cannot_work(world):
    def state():
        checks = json.loads(world.cli("doctor", "--json").stdout)["checks"]
        return next(check["state"] for check in checks if check["name"] == "undo")

    assert state() == "ok"
    world.write("~/.local/state/shellguard/undo", "a file in the way")
    assert state() == "warning"
    world.policy("undo: {enabled: false}")
    assert state() == "absent"
