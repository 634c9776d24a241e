"""The fuzzer's targets still reach the code that they are for. This needs no atheris."""

import shutil
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[2] / "scripts"))
from fuzz_targets import TARGETS, load

NEEDS = {"native": "cc", "ssh": "ssh"}


@pytest.mark.parametrize("name", TARGETS)
def test_a_target_accepts_its_seeds_and_not_junk(name, tmp_path):
    if name in NEEDS and (sys.platform != "linux" or not shutil.which(NEEDS[name])):
        pytest.skip(f"needs Linux and {NEEDS[name]}")
    target = load(name, tmp_path.resolve())
    assert target.seeds and [seed for seed in target.seeds[:60] if not target.run(seed)] == []
    assert not target.run(b"--junk (")
