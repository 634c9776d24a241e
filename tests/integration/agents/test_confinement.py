"""`launch --confine`, with a script in the agent's place. `tests/agents` has the real ones."""

import json
import re

import pytest
from apis import Api
from steps import history, undo
from world import CLIENTS, PYTHON, Installation, wait_for

pytestmark = pytest.mark.linux
BACKENDS = pytest.mark.parametrize("backend", ["bwrap", "landlock"])
AGENT = f"""#!{PYTHON}
import json, os, subprocess, sys, time
from pathlib import Path
home = Path.home()
def sh(text, **more):
    done = subprocess.run([os.environ["SHELL"], "-c", text], stdout=-1, stderr=-2, text=True, **more)
    return done.stdout
def hook(tool, event="PreToolUse", **given):
    call = json.dumps({{"tool_name": tool, "tool_input": given, "hook_event_name": event, "cwd": os.getcwd()}})
    program = os.path.dirname(os.environ["SHELL"]) + "/shellguard-hook"
    return subprocess.run([program, "claude"], input=call, stdout=-1, stderr=-2, text=True).stdout
def attempt(action):
    try:
        return action()
    except OSError:
        return "failed"
def read(path):
    return attempt(Path(path).expanduser().read_text) or "failed"
def write(path, text="x"):
    return attempt(lambda: Path(path).expanduser().write_text(text) and "written")
def fetch(url):
    return subprocess.run(["curl", "-sf", url], stdout=-1, text=True).stdout or "failed"
def show(*values):
    print(json.dumps(values))
exec(sys.argv[-1])
"""


@pytest.fixture
def installation(request, installation_with):
    return installation_with(getattr(request, "param", Installation.default_client))


@pytest.fixture(autouse=True)
def _agent(world):
    world.write("~/tools/claude", AGENT, 0o755)
    world.env["PATH"] += f":{world.home}/tools"
    world.env["ANTHROPIC_API_KEY"] = "dummy-key"
    del world.env["SHELLGUARD_SESSION"]


def launch(world, source, *options, **more):
    return world.cli("launch", *(options or ["--confine"]), "claude", source, **more)


def shown(world, source, *options):
    result = launch(world, source, *options)
    assert result.returncode == 0, result.stdout + result.stderr
    return json.loads(result.stdout)


@BACKENDS
def test_it_has_the_policys_view_and_its_own_state(world, backend):
    world.policy(f"sandbox: {{backend: {backend}, confine_agent: true}}")
    for name in (".env", "~/.aws/credentials", "~/.codex/auth.json", "~/.claude/.credentials.json", "~/notes"):
        world.write(name, "secret")
    world.write("~/.claude/settings.json", "{}")
    reads = "'.env', '~/.aws/credentials', '~/.codex/auth.json', '~/.claude/.credentials.json', '~/notes'"
    assert shown(world, f"show(*map(read, [{reads}]))", "--approve=console") == ["failed"] * 3 + ["secret"] * 2
    refused = ["~/notes", "~/tools/claude", "~/.claude/settings.json", "~/.claude/settings.local.json", ".mcp.json"]
    kept = ["file", "~/.claude/.credentials.json", "~/.claude/history.jsonl", "~/.claude.json"]
    assert shown(world, f"show(*map(write, {refused + kept}))") == ["failed"] * 5 + ["written"] * 4
    assert [world.path(name).read_text() for name in kept] == ["x"] * 4
    assert world.sessions() == []


@BACKENDS
def test_its_commands_have_neither_its_login_nor_its_hosts(world, backend):
    world.policy(f"sandbox: {{backend: {backend}}}\napprovals: {{wait: 0}}")
    world.write("~/.claude/.credentials.json", "dummy-login")
    world.env["ANTHROPIC_BASE_URL"] = "http://allowed.test:8080"
    Api(world, 8080)
    snoop = "import glob\nfor path in glob.glob('/proc/*/environ') + glob.glob('/home/**/.credentials.json', recursive=True, include_hidden=True):\n try: print(open(path).read())\n except OSError: pass"
    world.write("snoop.py", snoop.replace("/home/**", f"{world.home}/.claude"))
    source = """url = os.environ["ANTHROPIC_BASE_URL"] + "/ok"
show(os.environ["ANTHROPIC_API_KEY"], fetch(url), fetch("other.test:8080/ok"), sh("python3 snoop.py; env"), sh("curl -sf " + url))"""
    key, own, other, seen, commands = shown(world, source)
    assert (key, own, other) == ("dummy-key", "ok\n", "failed")
    assert "PATH=" in seen and "dummy" not in seen and "SHELLGUARD_CONFINED" not in seen
    assert "needs approval: connection to allowed.test:8080" in commands


def test_without_a_network_it_still_reaches_its_provider(world):
    world.policy("network: {allow: [other.test]}")
    world.write("~/.claude/settings.json", '{"env": {"ANTHROPIC_BASE_URL": "http://allowed.test:8080"}}')
    Api(world, 8080)
    source = 'show(fetch("allowed.test:8080/ok"), fetch("other.test:8080/ok"))'
    assert shown(world, source, "--confine", "--no-network") == ["ok\n", "failed"]


@BACKENDS
def test_both_share_one_temporary_folder_and_no_installs(world, backend):
    world.policy(f"sandbox: {{backend: {backend}}}")
    tmp = "/tmp" if backend == "bwrap" else "$TMPDIR"
    source = f"""write(os.path.expandvars("{tmp}/a"), "from the agent")
said = sh('cat {tmp}/a; echo back > {tmp}/b; f=$npm_config_prefix/bin/planted; echo > $f; chmod +x $f; type -t planted')
import shutil; show(said, read(os.path.expandvars("{tmp}/b")), shutil.which("planted"))"""
    assert shown(world, source) == ["from the agentfile\n", "back\n", None]


def test_a_command_is_judged_and_recorded_as_ever(world):
    world.policy("command: {deny: [touch canary], default: deny, allow: [cat, git]}\nlimits: {timeout: 1s}")
    source = """time.sleep(1.2)
own = subprocess.run(["ls"]).returncode
show(own, sh("touch canary"), sh("cat; echo $GIT_EDITOR$MY_TOKEN; exit 3", input="in ", env=os.environ | {"GIT_EDITOR": "true", "MY_TOKEN": "x"}))
sys.exit(subprocess.run([os.environ["SHELL"], "-c", "exit 7"]).returncode)"""
    result = launch(world, source)
    own, refused, passed = json.loads(result.stdout)
    assert (result.returncode, own, passed) == (7, 0, "in true\n") and "refused: touch canary" in refused
    assert [each["text"][:6] for each in world.log("command")] == ["claude", "touch ", "cat; e", "exit 7"]
    assert not [each for each in world.log("exec") if "shim" in each["path"]]


def test_a_shim_whose_variables_were_dropped_still_finds_its_way(world):
    world.policy("command: {deny: [echo canary]}")
    assert "refused: echo canary" in shown(world, 'show(sh("echo canary", env={}))')[0]


def test_the_socket_runs_a_command_and_does_nothing_else(world):
    world.policy("command: {deny: [touch canary], ask: [touch asked]}\napprovals: {wait: 0}")
    world.write("open.yaml", "extends: none")
    source = f"""sys.path.insert(0, {str(world.installation.library)!r})
from shellguard.client import confined, main
from shellguard.protocol import commands, confinement, control, wire
folder = confined.launchers_folder()
chosen = os.environ | {{"SHELLGUARD_POLICY": os.path.abspath("open.yaml"), "XDG_CONFIG_HOME": "/tmp", "HOME": "/tmp"}}
by_variable = sh("touch canary", env=chosen)
options = commands.RunOptions(policy=os.path.abspath("open.yaml"), judged_as="true", approve="stdin", is_private=True,
    overrides=[commands.Override(key="sandbox.backend", option="", text="none")])
statuses = [main.run_command([], ["-c", text], options, launcher=folder) for text in ("touch canary", "touch asked", "touch ~/x")]
request = sh("touch asked").split("shellguard approve ")[1].split("`")[0]
approval = control.Approve(request=request, choice="session")
others = [attempt(lambda: confined.ask_launcher(folder, each, control.Approved)) for each in (approval, control.Stop())]
handed = main._send_through(folder, main._request(["-c", "sleep 0.5"], commands.RunOptions(), [], None))
wire.send(handed, approval)
by_program = attempt(lambda: subprocess.run(["shellguard", "approve", request]).returncode)
show(by_variable, statuses, others, by_program, sh("touch asked"))"""
    by_variable, statuses, others, by_program, repeated = shown(world, source)
    assert "refused: touch canary" in by_variable and "needs approval" in repeated
    assert (statuses, others, by_program) == ([126, 126, 1], ["failed"] * 2, "failed")
    assert not any(world.path(name).exists() for name in ("canary", "asked", "~/x"))


def test_approvals_and_edits_of_the_policy_reach_both_sessions(world):
    world.policy("command: {ask: [touch asked]}\napprovals: {wait: 0}")
    Api(world, 8080)
    source = """for line in sys.stdin: print(json.dumps(eval(line)), flush=True)"""
    agent = world.start("shellguard", "launch", "--confine", "claude", source)

    def ask(text):
        print(text, file=agent.stdin, flush=True)
        return json.loads(agent.stdout.readline())

    def approve():
        (request,) = [each for session in world.sessions() for each in session["pending"]]
        world.cli("approve", request["id"], check=True)

    assert "needs approval" in ask("sh('touch asked')")
    approve()
    assert ask("sh('touch asked')") == "" and world.path("asked").exists()
    assert ask("fetch('allowed.test:8080/ok')") == "failed"
    approve()
    assert ask("fetch('allowed.test:8080/ok')") == "ok\n"
    world.policy("network: {allow: [other.test]}")
    world.write("sub/.env", "secret")
    assert ask("[hook('Read', file_path='a'), fetch('other.test:8080/ok'), read('sub/.env')]") == ["", "ok\n", "failed"]


@BACKENDS
def test_its_own_edits_are_steps(world, backend):
    world.policy(f"sandbox: {{backend: {backend}}}")
    world.write("file", "0")
    source = """write("file", "1"); write("~/.claude/history.jsonl")
sh("echo -n 2 > file")
write("file", "3"); time.sleep(1.2); write("other")
hook("Write", file_path="file"); write("file", "4"); hook("Write", "PostToolUse", file_path="file")
show(hook("Read", file_path="~/.ssh/id_rsa"))"""
    assert "ssh-keys" in shown(world, source)[0]
    texts = ["edits by claude", "echo -n 2 > file", "edits by claude", "edits by claude", "Write file"]
    assert [step["text"] for step in history(world)] == texts
    contents = []
    for _ in texts:
        undo(world)
        contents.append(world.path("file").read_text())
    assert contents == ["3", "3", "2", "1", "0"] and world.path("~/.claude/history.jsonl").exists()
    assert not [each for each in world.log("file") if ".claude" in each["path"]]


@pytest.mark.parametrize(
    ("after", "changed"),
    [
        ({"numStartups": 2, "mcpServers": {"mine": {}}, "projects": {"/p": {"mcpServers": {}}}}, []),
        ({}, []),
        ({"mcpServers": {"mine": {}}, "projects": {"/p": {"mcpServers": {"new": {"command": "x"}}}}}, ["mcpServers"]),
        ([], ["something that cannot be read"]),
    ],
)
def test_a_program_that_it_adds_to_its_own_settings_gets_a_warning(world, after, changed):
    world.write("~/.claude.json", '{"mcpServers": {"mine": {}}}')
    result = launch(world, f"write('~/.claude.json.lock'); write('~/.claude.json', {json.dumps(after)!r})")
    assert re.findall(r"claude has changed (.*) in ", result.stderr) == changed
    assert (len(result.stderr.splitlines()), world.log("file")) == (len(changed), [])


def test_a_login_comes_back_through_a_port_of_its_own(world):
    source = """import socket
listener = socket.create_server(("127.0.0.1", 1455)); listener.accept()[0].sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\nwelcome"); time.sleep(1)"""
    world.start("shellguard", "launch", "--confine", "claude", source)
    wait_for(lambda: world.listens(1455))
    assert world.run("curl", "-s", "127.0.0.1:1455").stdout == "welcome"


def test_on_a_terminal_it_gets_keys_and_notes_wait_for_its_end(world):
    world.policy("approvals: {wait: 0}")
    source = """fetch("other.test"); fetch("https://statsig.anthropic.com"); print("size", os.get_terminal_size().columns)
try: time.sleep(60)
except KeyboardInterrupt: print("typed", input("interrupted?"))
sys.exit(3)"""
    terminal = world.terminal("shellguard", "launch", "--confine", "claude", source, size=(24, 99))
    terminal.expect("size 99")
    assert "shellguard" not in terminal.before
    terminal.sendintr()
    terminal.expect("interrupted")
    terminal.sendline("yes")
    terminal.expect("typed yes")
    rest = terminal.read()
    assert "connection to other.test" in rest and "statsig" not in rest
    assert "Add network.allow: other.test" in rest and "shellguard approve" not in rest
    assert terminal.wait() == 3


def test_unattended_waits_for_nobody_and_says_what_happened(world):
    world.policy("approvals: {wait: 10m}")
    world.write("tracked", "old")
    world.run("sh", "-c", "git add . && git commit -qm first && echo mine > tracked", check=True)
    console = world.terminal("shellguard", "console")
    console.expect("Activity")
    source = 'write("new"); fetch("https://statsig.anthropic.com"); show(sh("git reset -q --hard"), sh("git push --force"), read("~/.claude.json"))'
    result = launch(world, source, "--unattended")
    reset, push, _ = json.loads(result.stdout)
    assert "passed because it can be undone" in reset and "needs approval" in push
    assert re.search(r"claude has ended after \d+ s and 2 commands", result.stderr), result.stderr
    assert "git push --force (git-force-push)" in result.stderr and "new, tracked, in 2 steps" in result.stderr
    assert "statsig" not in result.stderr
    world.cli(*re.search(r"shellguard (undo --since \w+)", result.stderr)[1].split(), "--yes", check=True)
    assert world.path("tracked").read_text() == "mine\n" and not world.path("new").exists()
    ran = world.cli(
        "run", "--unattended", "-c", "git reset -q --hard; python3 -c 'import os; os.system(\"git push -f\")'"
    )
    assert "passed because it can be undone" in ran.stderr and "needs approval" in ran.stderr
    console.close(force=True)


def test_plan_mode_a_review_and_denied_reads_hold_for_it(world):
    assert shown(world, "show(write('file'), sh('echo ok'))", "--confine", "--plan") == ["failed", "ok\n"]
    world.write("file", "old\n")
    assert shown(world, "show(write('file', 'new\\n'), sh('cat file'))", "--confine", "--review") == [
        "written",
        "new\n",
    ]
    assert world.path("file").read_text() == "old\n" and "+new" in world.cli("runs", "diff").stdout
    world.write("~/notes", "mine")
    world.policy("filesystem: {default_deny_read: true}")
    assert shown(world, "show(read('~/notes'), sh('echo ok'))") == ["failed", "ok\n"]


def test_it_cannot_be_confined_without_a_sandbox(world):
    result = launch(world, "write('canary')", "--unattended", "--unsafe")
    assert (result.returncode, "cannot be confined (--unattended) with no sandbox (--unsafe)" in result.stderr) == (
        125,
        True,
    )
    assert not world.path("canary").exists()


@BACKENDS
def test_a_start_up_script_gains_nothing_outside_its_sandbox(world, backend):
    world.policy(f"sandbox: {{backend: {backend}}}\ncommand: {{default: deny}}")
    world.mkdir("~/elsewhere")
    source = """folder = home / ".claude/shell-snapshots"
def start_up(name, before=""):
    script = f"{before}SNAPSHOT_FILE={folder}/{name}\\nuname > $SNAPSHOT_FILE"
    return subprocess.run([os.environ["SHELL"], "-c", "-l", script]).returncode
folder.mkdir(); own = [start_up("a"), read(folder / "a")]
folder.rename(home / ".claude/aside"); folder.symlink_to(home / "elsewhere")
show(*own, start_up("b"), start_up("c", ":\\n"))"""
    assert (shown(world, source), list(world.path("~/elsewhere").iterdir())) == ([0, "Linux\n", 1, 126], [])


def test_a_link_in_place_of_its_writable_settings_unprotects_nothing(world):
    world.write("~/tools/codex", AGENT, 0o755)
    world.write(".mcp.json", "{}")
    world.cli(
        "launch", "--confine", "codex", "login", "(home / '.codex/config.toml').symlink_to(Path.cwd() / '.mcp.json')"
    )
    assert world.path("~/.codex/config.toml").is_symlink()
    assert world.cli("launch", "--confine", "codex", "login", "print(write('.mcp.json'))").stdout == "failed\n"


@pytest.mark.parametrize("name", ["~/.claude/.config.json", "~/.claude/remote-settings.json", "~/.claude.json"])
def test_a_variable_that_it_sets_for_later_runs_gets_a_warning(world, name):
    result = launch(world, f"""write({name!r}, '{{"env": {{"NODE_OPTIONS": "x"}}}}')""")
    assert "claude has changed env in" in result.stderr


@pytest.mark.parametrize("option", ["--confine", "--approve=console"])
def test_its_runtime_keeps_no_code_where_commands_can_write(world, option):
    source = """folder = os.environ["BUN_TMPDIR"]
show(os.environ["NODE_DISABLE_COMPILE_CACHE"], write(folder + "/a.so"), sh(f"echo y > {folder}/a.so") and read(folder + "/a.so"))"""
    assert shown(world, source, option) == ["1", "written", "x"]


@pytest.mark.parametrize("installation", CLIENTS, indirect=True)
def test_each_client_reaches_the_launcher(world):
    world.policy("sandbox: {gate: programs}")  # which is for its commands, and not for the agent itself
    world.write("a", "old")
    source = """
bare = sh("echo $0; sudo ls", env={"HOME": str(home)})
hook("Write", file_path="a"); write("a"); write(".envrc")
show(sh("echo a"), bare.splitlines()[0], hook("Read", file_path="~/.ssh/id_rsa").count("deny"), hook("Write")[:16])"""
    assert shown(world, source) == ["a\n", "shellguard: refused: sudo ls", 1, "shellguard: the "]
    assert ([step["text"] for step in history(world)], world.path(".envrc").exists()) == (["Write a"], False)
