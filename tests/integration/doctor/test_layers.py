"""`shellguard doctor` on the layers of the guard."""

import json

import pytest


@pytest.mark.linux
def test_doctor_reports_each_layer(anyone):
    report = json.loads(anyone.cli("doctor", "--json", check=True).stdout)
    states = {check["name"]: check["state"] for check in report["checks"]}
    assert {states[f"bwrap {layer}"] for layer in ("writes", "secrets", "network", "gate", "capture")} == {"ok"}
