"""What is not saved is said to be so, and the store keeps its bounds."""

import json
import time

import pytest
from steps import history, ids, store, tree, undo
from world import wait_for

pytestmark = pytest.mark.linux
MIB = 1 << 20


def held(world):
    return sum(path.stat().st_size for path in store(world).glob("**/*") if path.is_file())


def test_a_file_too_large_to_copy_makes_the_step_partial_and_can_still_be_deleted(project):
    project.policy("undo: {max_copy: 10KiB}")
    project.write("big", bytes(20_000))
    project.write("other", bytes(20_000))
    result = project.sh("echo > big; rm other README")
    assert (result.returncode, "big was not saved, because it is larger than undo.max_copy" in result.stderr) == (
        0,
        True,
    )
    assert history(project)[0]["partial"]
    assert "partial: big was not saved" in project.cli("history").stdout
    assert "because it was not saved: big" in undo(project).stdout
    assert [project.path(name).stat().st_size for name in ("big", "other", "README")] == [1, 20_000, 12]


def test_the_oldest_steps_make_room(project):
    project.policy("undo: {max_size: 3MiB}")
    for number in range(5):
        project.write(f"big{number}", bytes(MIB))
        project.out(f"rm big{number}")
    assert [step["text"] for step in history(project)] == ["rm big3", "rm big4"]
    assert held(project) < 3 * MIB


def test_a_flood_of_dependencies_pushes_out_no_source_file(project):
    project.policy("undo: {max_size: 2MiB}")
    before = tree(project)
    project.out("rm -r notes")
    project.write("target/CACHEDIR.TAG")
    for number in range(40):
        project.write(f"node_modules/{number}", bytes(100_000))
        project.write(f"target/{number}", bytes(100_000))
    assert "partial" in project.sh("rm -r node_modules target src").stderr
    assert held(project) < 2 * MIB
    undo(project, "--since", "1h")
    assert {name: tree(project)[name] for name in before} == before


def test_old_steps_expire(project):
    project.policy("undo: {keep: 1s}")
    project.write("big", bytes(MIB))
    project.out("rm big")
    time.sleep(1.1)
    project.out("rm README")
    wait_for(lambda: held(project) < MIB)
    wait_for(lambda: not history(project))


def test_a_delete_on_a_full_disk_frees_the_space(world):
    world.mount_tmpfs("~/disk", "20m")
    world.env["XDG_STATE_HOME"] = str(world.path("~/disk/state"))
    options = {"cwd": world.root, "check": True}
    world.run("git", "init", "-q", world.path("~/disk/p"), **options)

    def run(*argv):
        return world.run("env", "-C", world.path("~/disk/p"), *argv, **options)

    run("sh", "-c", "mkdir target; touch target/CACHEDIR.TAG; echo mine > source")
    try:
        run(world.shim, "-c", "true")
        run("sh", "-c", "head -c 30M /dev/zero > target/big; truncate -s -200K target/big")
        result = run(world.shim, "-c", "rm -r target source; head -c 10M /dev/zero > new; rm new")
        assert "target/CACHEDIR.TAG" in result.stderr or "target/big" in result.stderr
        assert "the disk is low on space" in result.stderr
        run("shellguard", "undo", "--yes")
        assert run("cat", "source").stdout == "mine\n"
    finally:
        run("shellguard", "stop", "--all")


def test_a_store_on_another_file_system(project):
    project.mount_tmpfs("~/.local/state/shellguard/undo", "50m")
    before = tree(project)
    project.out("rm -r notes src; echo > README")
    undo(project)
    assert tree(project) == before


def test_excluded_paths_are_not_recorded(project):
    project.policy("undo: {exclude: ['*.log', src/deep]}")
    project.write("notes/a.log")
    project.out("rm -r debug.log notes/a.log src/deep")
    assert history(project) == []


def test_only_the_user_can_switch_it_off(project):
    project.write(".shellguard.yaml", "undo: {enabled: false, keep: 1ms, max_size: 1KiB, max_copy: 1B, exclude: ['*']}")
    project.out("echo > README")
    assert [step["partial"] for step in history(project)] == [False]
    project.write(".shellguard.yaml", "undo: {enabled: false}")
    project.cli("policy", "trust", check=True)
    project.out("rm run.sh")
    assert len(history(project)) == 1
    assert json.loads(project.cli("status", "--json").stdout)["undo"]["enabled"] is False


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda old: old[:-20], lambda old: b"\xff" + old, lambda old: old.replace(b'"version": 1', b'"version": 2')],
)  # fmt: skip
def test_a_damaged_step_is_named_and_stops_nothing(project, damage):
    project.out("rm README")
    (first,) = ids(project)
    (path,) = store(project).glob(f"*/steps/{first}/step")
    path.write_bytes(damage(path.read_bytes()))
    assert f"the journal of step {first}" in undo(project, status=1).stderr
    assert f"the journal of step {first}" in project.cli("diff", first).stderr
    assert project.sh("sudo true").returncode == 126
    project.out("rm run.sh")
    undo(project)
    assert project.path("run.sh").exists()


def test_a_store_that_cannot_be_written_is_reported_and_stops_nothing(project):
    project.write(store(project), "a file in the way")
    result = project.sh("rm README")
    assert (result.returncode, "undo" in result.stderr, "Traceback" in result.stderr) == (0, True, False)
    assert project.sh("sudo true").returncode == 126
    assert "Not a directory" in project.cli("history").stderr


@pytest.mark.parametrize(("key", "meant"), [("keep", "14d"), ("max_size", "14GiB"), ("max_copy", "14MiB")])
def test_a_limit_with_no_unit_is_an_error(world, key, meant):
    world.policy(f"undo: {{{key}: 14}}")
    result = world.cli("check", "ls")
    assert (result.returncode, f"give it a unit, as in {meant}" in result.stderr) == (2, True)


@pytest.mark.parametrize("text", ["mv data/raw data/old", "mv data/raw/only.bin only.bin"])
def test_what_is_moved_out_of_an_excluded_place_goes_back(project, text):
    project.policy("undo: {exclude: [data/raw]}")
    project.write("data/raw/only.bin", "the only copy")
    before = tree(project)
    project.out(text)
    undo(project)
    assert tree(project) == before


def test_undo_says_what_was_left_out_and_when_it_is_off(project):
    project.policy("undo: {exclude: [notes]}")
    project.out("rm -r notes README")
    assert "undo.exclude leaves it out: notes/ideas.txt" in undo(project, "--dry-run").stdout
    project.policy("undo: {enabled: false}")
    assert "undo.enabled is false" in undo(project, "--dry-run").stderr


def test_all_that_is_left_of_an_unsaved_file_stays(project):
    project.policy("undo: {max_copy: 10KiB}")
    project.write("db", bytes(20_000))
    project.out("rm README")
    project.out("mv db db2; echo x >> db2")
    result = undo(project, status=1)
    assert "all that is left of such a file: db2" in result.stdout
    assert f"The step before it is {ids(project)[0]}" in result.stderr


def test_an_undo_larger_than_the_store_pushes_nothing_out_and_can_be_redone(project):
    project.policy("undo: {max_size: 1MiB}")
    project.out("rm README")
    project.out("echo a > model")
    project.write("model", bytes(3_000_000))
    undo(project, "--force")
    project.out("echo > z")
    undo(project, verb="redo")
    undo(project, ids(project)[0])
    assert (project.path("model").stat().st_size, project.path("README").exists()) == (3_000_000, True)


def test_a_range_says_if_some_of_it_has_been_given_up(project):
    project.policy("undo: {max_size: 1MiB}")
    for name in "ab":
        project.write(name, bytes(700_000))
        project.out(f"rm {name}")
    assert "have been given up" not in undo(project, "--dry-run", "--since", ids(project)[0]).stderr
    assert "have been given up" in undo(project, "--since", "1h").stderr
