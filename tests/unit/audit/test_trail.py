"""The audit trail's files."""

import json
import multiprocessing

from shellguard.audit.reading import read_trail
from shellguard.audit.trail import Trail


def _write_many(folder, name):
    trail = Trail({"XDG_STATE_HOME": folder}, name, max_size=100_000)
    for number in range(400):
        trail.add("exec", number=number, padding="x" * 100)


def test_records_stay_whole_under_concurrent_writers_rotation_and_a_kill(tmp_path):
    environ = {"XDG_STATE_HOME": str(tmp_path)}
    trail = Trail(environ, "first")
    trail.add("exit")
    with open(trail.path, "a") as file:
        file.write('{"half": ')
    with multiprocessing.get_context("spawn").Pool(4) as pool:
        pool.starmap(_write_many, [(str(tmp_path), name) for name in "abcd"])
    files = list((tmp_path / "shellguard/audit").iterdir())
    assert len(files) > 2
    assert len([json.loads(line) for path in files for line in path.read_text().splitlines()]) == 1601
    assert [each["number"] for each in read_trail(environ) if each["session"] == "c"] == list(range(400))
