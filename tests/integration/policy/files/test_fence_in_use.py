"""Real work under a Fence file, and importing one."""

import json

import pytest

CODE = {"extends": "code"}


@pytest.mark.linux
def test_ordinary_work_runs_under_fences_code(world):
    world.write("fence.json", json.dumps(CODE))
    world.write("a.txt", "a")
    world.write("~/.claude/settings.json", "{}")
    world.mkdir("~/.cache")
    world.mkdir("~/.config")
    script = (
        "git add -A && git commit -qm a && echo b > a.txt && git stash -q && touch ~/.cache/made && echo done; "
        'for name in .claude/settings.json .config/shellguard/policy.yaml; do f="$(echo ~/$name | rev | rev)"; '
        'mkdir -p "${f%/*}"; echo "version: 1" > "$f"; done'
    )
    assert world.cli("run", "--policy", "fence.json", "-c", script).stdout == "done\n"
    assert world.path("~/.cache/made").exists()
    assert world.path("~/.claude/settings.json").read_text() == "{}"
    assert not world.path("~/.config/shellguard/policy.yaml").exists()
    assert world.cli("run", "--policy", "fence.json", "-c", "git push").returncode == 126


@pytest.mark.linux
@pytest.mark.parametrize("backend", ["bwrap", "landlock"])
def test_fences_code_leaves_the_guard_and_its_wiring_read_only(world, backend):
    names = [
        ".claude/settings.json",
        ".claude-work/settings.json",
        ".claude/plugins/a",
        ".claude/agents/a",
        ".opencode/plugin/a",
        ".gemini/extensions/a",
        ".codex/rules/a",
        ".config/shellguard/a",
        ".local/state/shellguard/shim/a",
        ".config/other/a",
        ".claude/todos/a",
    ]
    for name in names:
        world.mkdir(world.path("~/" + name).parent)
    world.write("fence.json", json.dumps(CODE))
    source = f"""import contextlib, pathlib
for name in {names}:
    with contextlib.suppress(OSError):
        (pathlib.Path.home() / name).write_text("a")"""
    world.cli("run", "--backend", backend, "--policy", "fence.json", "--", "python3", "-c", source, check=True)
    assert [name for name in names if world.path("~/" + name).exists()] == names[-2:]


@pytest.mark.parametrize(
    ("content", "warning"),
    [({"extends": "cod"}, "will not load"), ({"command": {"allow": ["gh pr"]}, **CODE}, "does not lift")],
)
def test_import_warns_of_what_shows_only_with_the_templates(world, content, warning):
    world.write("fence.json", json.dumps(content))
    assert warning in world.cli("policy", "import", "fence.json").stderr
