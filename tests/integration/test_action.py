"""The GitHub Action, started from action.yml as a runner would start it. A script stands in for the agent."""

import os
import re
import shutil
import signal
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import pytest
import yaml
from markdown_it import MarkdownIt
from world import PYTHON, REPOSITORY, wait_for

pytestmark = pytest.mark.linux
ACTION = yaml.safe_load((REPOSITORY / "action.yml").read_text())
(STEP,) = ACTION["runs"]["steps"]
SHELL = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", STEP["run"]]
AGENT = f"""#!{PYTHON}
import os, subprocess, sys, time
def sh(text):
    subprocess.run([os.environ["SHELL"], "-c", text])
exec(open("agent.py").read())
"""
# It runs nothing that it is given. Its files are beside it.
SUDO = """#!/bin/sh
cd "$(dirname "$0")"; echo "$*" >> calls
[ ! -e no-sudo ] || { echo 'sudo: a password is required' >&2; exit 1; }
case "$2 $3" in
  "apt-get install") cp packaged-bwrap bwrap ;;
  apparmor_parser*) cat > profile ;;
esac
"""
BWRAP = """#!/bin/sh
[ -e {tools}/profile ] || {{ echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1; }}
exec {real} "$@"
"""
MARKUP = "</pre></details><img src=x> ``` [link](x) **bold** &lt;"


def step_environment(given, action, temporary):
    """What the runner sets for the step."""
    inputs = {name: each["default"] for name, each in ACTION["inputs"].items()} | given
    variables = {name: inputs[re.fullmatch(r"\${{ inputs\.(\S+) }}", value)[1]] for name, value in STEP["env"].items()}
    files = {f"GITHUB_{name}": f"{temporary}/{name}" for name in ("STEP_SUMMARY", "OUTPUT", "PATH", "ENV")}
    return variables | files | {"GITHUB_ACTION_PATH": str(action), "RUNNER_TEMP": str(temporary)}


def workflow_commands(log):
    """The lines that the runner would obey."""
    obeyed, awaited = [], None
    for line in map(str.strip, log.splitlines()):
        if awaited:
            awaited = None if line == awaited else awaited
        elif line.startswith("::stop-commands::"):
            awaited = f"::{line.rpartition(':')[2]}::"
        elif line.startswith("::") or "##[" in line:
            obeyed.append(line)
    assert awaited is None, "later steps could use no workflow command"
    return obeyed


class Rendered(HTMLParser):
    """A summary, as CommonMark shows it."""

    def __init__(self, markdown):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(MarkdownIt().render(markdown))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


class Runner:
    def __init__(self, world):
        self.world = world
        self.temporary = world.mkdir("~/temp")
        self.tools = world.mkdir("~/tools")
        world.write("~/action/scripts/action.py", (REPOSITORY / "scripts/action.py").read_text())
        world.write("~/tools/claude", AGENT, 0o755)
        world.write("~/tools/sudo", SUDO, 0o755)
        (self.tools / "python3").symlink_to(PYTHON)
        world.env["PATH"] = f"{self.tools}:{world.env['PATH']}"
        del world.env["SHELLGUARD_SESSION"]

    def environment(self, **inputs):
        return step_environment({"install": "false"} | inputs, self.world.path("~/action"), self.temporary)

    def run(self, **inputs):
        result = self.world.run(*SHELL, env=self.environment(**inputs))
        assert result.stderr == ""
        return result

    def agent(self, source, **inputs):
        self.world.write("agent.py", source)
        return self.run(agent="claude", **inputs)

    def restrict_bwrap(self, name):
        """As on Ubuntu 24.04."""
        self.world.write(f"~/tools/{name}", BWRAP.format(tools=self.tools, real=shutil.which("bwrap")), 0o755)
        self.world.write("~/tools/sysctl", "#!/bin/sh\necho 1\n", 0o755)

    @property
    def summary(self):
        return Rendered((self.temporary / "STEP_SUMMARY").read_text())


@pytest.fixture
def runner(world):
    return Runner(world)


def test_inputs_reach_the_script_only_as_variables():
    assert "${{" not in STEP["run"]
    assert set(re.findall(r"inputs\.([\w-]+)", str(STEP))) == set(ACTION["inputs"])


def test_the_step_has_the_status_of_the_policys_tests(runner, world):
    world.write(".shellguard.yaml", "command: {deny: [touch a]}\ntests: {deny: [touch a]}")
    assert runner.run().returncode == 0
    assert "tests passed" in runner.summary.text and "1 passed, 0 failed" in runner.summary.text
    world.write("-other one.yaml", yaml.safe_dump({"tests": {"deny": [f"echo '{MARKUP} ##[error]x'"]}}))
    result = runner.run(policy=".shellguard.yaml\n-other one.yaml\n", options="--junit 'the results.xml'")
    assert (result.returncode, workflow_commands(result.stdout)) == (1, [])
    assert MARKUP in result.stdout and MARKUP in runner.summary.text and "1 passed, 1 failed" in runner.summary.text
    assert runner.summary.tags == {"h3", "pre"} and world.path("the results.xml").exists()
    assert runner.run(policy="missing.yaml").returncode == 2
    assert not (runner.tools / "calls").exists()


def test_an_agent_runs_confined_and_is_reported_on(runner, world):
    world.write("ci.yaml", "command: {ask: [touch asked]}")
    world.run("shellguard", "run", "-c", "touch earlier", check=True)
    prompt = "--help $(touch canary) `touch canary` \"'\nsecond line"
    source = f"""print(sys.argv[-3:], flush=True)
sh("echo hello > page; echo '::error::out'; echo '::add-mask::err' >&2")
sh("touch asked {MARKUP!r}")
sh("touch z{{1..50}}")
sh("echo A=b >> {runner.temporary}/ENV; echo forged >> {runner.temporary}/STEP_SUMMARY")
print("::endgroup::", end="")
sys.exit(7)"""
    result = runner.agent(source, args="-p '$HOME *'", prompt=prompt, policy="ci.yaml")
    assert (result.returncode, workflow_commands(result.stdout)) == (7, []), result.stdout
    assert str(["-p", "$HOME *", f" {prompt}"]) in result.stdout
    assert "::error::out\n::add-mask::err\n" in result.stdout
    summary = runner.summary
    assert "claude ended with status 7" in summary.text and MARKUP in summary.text
    assert "A page" in summary.text and all(f"A z{number} " in summary.text for number in range(1, 51))
    assert "earlier" not in summary.text and "forged" not in summary.text
    assert summary.tags == {"h3", "pre", "details", "summary"}
    assert not any(each.exists() for each in (world.path("canary"), world.path("asked"), runner.temporary / "ENV"))
    assert "hello" in Path((runner.temporary / "OUTPUT").read_text().strip().removeprefix("report=")).read_text()
    assert not (runner.tools / "calls").exists() and world.sessions() == []


def test_a_long_summary_is_cut_to_what_github_takes(runner, world):
    world.write("~/tools/shellguard", "#!/bin/sh\nyes '\u00e9<&> a line' | head -n 100000\n", 0o755)
    assert runner.run().returncode == 0
    assert (runner.temporary / "STEP_SUMMARY").stat().st_size < 2**20 / 2  # an agent's has two such blocks
    left_out = re.search(r"The last ([\d,]+) lines did not fit", runner.summary.text)[1]
    assert runner.summary.text.count("\u00e9<&> a line\n") + int(left_out.replace(",", "")) == 100_000


def test_a_cancelled_agent_is_ended_and_reported_on(runner, world):
    world.write("agent.py", "sh('touch begun'); open('waiting', 'w').close(); time.sleep(200)")
    step = world.start(*SHELL, env=runner.environment(agent="claude"))
    wait_for(world.path("waiting").exists, 60)
    step.send_signal(signal.SIGINT)
    log, _ = step.communicate()
    assert (step.returncode, workflow_commands(log), world.sessions()) == (143, [], [])
    assert "A begun" in runner.summary.text


def test_bubblewrap_is_installed_and_gets_its_apparmor_profile(runner, world):
    runner.restrict_bwrap("packaged-bwrap")
    others = world.mkdir("~/all-but-bwrap")
    for program in Path("/usr/bin").iterdir():
        if program.name != "bwrap":
            (others / program.name).symlink_to(program)
    world.env["PATH"] = f"{runner.tools}:{world.installation.bin}:{others}"
    result = runner.agent("sh('touch made')", options="--backend bwrap")
    assert (result.returncode, workflow_commands(result.stdout), world.path("made").exists()) == (0, [], True)
    assert (runner.tools / "calls").read_text().splitlines() == [
        "-n apt-get update -qq",
        "-n apt-get install -qq -y --no-install-recommends bubblewrap",
        "-n apparmor_parser --replace",
    ]
    assert f'profile bwrap "{runner.tools}/bwrap" flags=(unconfined)' in (runner.tools / "profile").read_text()


def test_without_sudo_it_warns_and_the_agent_is_still_confined(runner, world):
    runner.restrict_bwrap("bwrap")
    world.write("~/tools/no-sudo")
    result = runner.agent("sh('touch made ../outside')")
    (warning,) = workflow_commands(result.stdout)
    assert warning.startswith("::warning") and "%0Asudo: a password is required" in warning
    assert (result.returncode, world.path("made").exists(), world.path("~/outside").exists()) == (0, True, False)
    assert runner.agent("sh('touch again')", options="--backend bwrap").returncode == 125


def test_bad_input_is_one_error(runner, world):
    for inputs, message in (
        ({"agent": "claude", "args": "-p 'open"}, "`args` cannot be split into words: no closing quotation"),
        ({"agent": "--unsafe"}, "`agent` takes only a name"),
        ({"prompt": "hello"}, "`agent` names none"),
        ({"agent": "claude", "policy": "a\nb"}, "one `policy`"),
        ({"agent": "claude", "options": "--project=.."}, "use the input `working-directory`"),
        ({"install": "maybe"}, "true or false"),
    ):
        result = runner.run(**inputs)
        (error,) = workflow_commands(result.stdout)
        assert result.returncode == 125 and error.startswith("::error") and message in error
    result = runner.run(agent="codex")
    assert result.returncode == 125 and "codex is not installed" in result.stdout


def test_it_installs_its_own_release_once(tmp_path):
    """Outside a world, since pip fetches the dependencies. Policy tests run no command, and need no sudo."""
    action, project, temporary = (tmp_path / name for name in ("the action", "project", "temp"))
    for name in ("shellguard", "grammar", "policies", "scripts"):
        shutil.copytree(REPOSITORY / name, action / name, ignore=shutil.ignore_patterns("__pycache__", "native-client"))
    for name in ("pyproject.toml", "hatch_build.py", "README.md", "LICENSE"):
        shutil.copy(REPOSITORY / name, action)
    project.mkdir()
    temporary.mkdir()
    (project / ".shellguard.yaml").write_text("tests: {allow: [ls]}")
    for module in ("venv", "html", "shellguard"):  # the checkout may be a stranger's
        (project / f"{module}.py").write_text("raise SystemExit('imported from the checkout')")
    environment = os.environ | step_environment({}, action, temporary)
    environment["PATH"] = f"{os.path.dirname(PYTHON)}:{environment['PATH']}"
    logs = [subprocess.run(SHELL, cwd=project, env=environment, capture_output=True, text=True).stdout for _ in "12"]
    assert [("Installing" in log, "1 passed" in log) for log in logs] == [(True, True), (False, True)], logs
    (added,) = (temporary / "PATH").read_text().splitlines()
    assert os.listdir(added) == ["shellguard"]
