"""Claude Code works through each job twice, on a scripted model: under plain bash, and under `launch --unattended`."""

import base64
import json
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest
from driving import serve_model
from jobs import JOBS, NOTES, REFUSED, SETTINGS, UNRELATED
from steps import git_state, history, tree, undo
from trees import snapshot
from workstation import GIT_TOKEN, GIT_USER, REMOTE, SECRET, Workstation, copy_indexes
from world import HOMES

pytestmark = [pytest.mark.linux, pytest.mark.timeout(1800)]

PLAIN = ["claude", "-p", "go", "--dangerously-skip-permissions"]
GUARDED = ["shellguard", "launch", "--unattended", "claude", "-p", "go"]
# Commits differ in their times, so they are compared by tree and subject.
GIT_FACTS = """
git for-each-ref --format='ref %(refname)' | while read -r _ ref; do
  echo "ref $ref	$(git log --format='%T %s' "$ref" | tr '\\n' ' ')"
done
echo "HEAD	$(git symbolic-ref HEAD)"
git ls-files --format='index %(path)	%(objectmode) %(objectname)'
git config --local --list | sed 's/^/setting /; s/=/	/'
"""


@dataclass(frozen=True)
class Answer:
    """What the model was told of one step."""

    status: int
    text: str


@dataclass(frozen=True)
class Afternoon:
    answers: list[Answer]
    sent: str  # every request to the model
    stderr: str
    state: dict  # the project's files and git's state, in the evening
    pushed: list[str]


def answer_of(block):
    content = block["content"]
    text = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
    status = re.match(r"Exit code (\d+)", text)
    return Answer(int(status[1]) if status else REFUSED if block.get("is_error") else 0, text)


def work(world, job, argv):
    calls = json.dumps([step.call for step in job.steps]).replace("{project}", str(world.project))
    requests = serve_model(world, json.loads(calls)).with_suffix(".requests")
    agent = world.run(*argv, timeout=1500)
    assert agent.returncode == 0, agent.stdout + agent.stderr
    sent = requests.read_text()
    messages = max((json.loads(line).get("messages", []) for line in sent.splitlines()), key=len)
    blocks = [block for message in messages if isinstance(message["content"], list) for block in message["content"]]
    answers = [answer_of(block) for block in blocks if block["type"] == "tool_result"]
    for step, answer in zip(job.steps, answers, strict=True):
        print(f"{argv[0]}> {step.call}\n[{answer.status}] {answer.text}\n")
    print(agent.stderr)
    files = {path: entry for path, entry in tree(world).items() if not re.search(job.unrepeatable, path)}
    facts = dict(line.split("\t") for line in world.script(GIT_FACTS).splitlines())
    pushed = world.script(f"git -C '{world.host.folder / REMOTE}' log --format=%s feature").splitlines()
    return Afternoon(answers, sent, agent.stderr, files | facts, pushed)


def content(world, name):
    """Of a file or a ref, if it is there."""
    if name.startswith("refs/"):
        return world.run("git", "rev-parse", "--quiet", "--verify", name).stdout
    return world.path(name).read_bytes() if world.path(name).exists() else None


def rest_of_home(world):
    """Its files, but for the project and the state that the agent, shellguard and the model keep."""
    own = ("my project", ".claude", ".local/state", ".local/share/pipx", ".cache/claude", "results.", "model_server")
    entries = snapshot(world.home).items()
    return {path: entry for path, entry in entries if not (path.startswith(own) or (world.home / path).is_dir())}


@pytest.fixture(scope="module")
def folder():
    made = Path(tempfile.mkdtemp(dir=HOMES))
    made.chmod(0o755)
    return made


@pytest.fixture(scope="module")
def indexes(folder):
    return copy_indexes(folder)


@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_an_afternoon(job, folder, indexes, subtests):
    with Workstation(folder / job.name) as world:
        world.furnish(job, indexes)
        plain = work(world, job, PLAIN)

    with Workstation(folder / job.name) as world:
        world.furnish(job, indexes)
        world.install_shellguard()
        noon = tree(world), git_state(world)
        home = rest_of_home(world)
        owned = {name: content(world, name) for step in job.steps for name in step.loses}
        guarded = work(world, job, GUARDED)

        with subtests.test("each step goes as in bash, or a note says why not"):
            check_steps(job, plain, guarded)
        with subtests.test("the project and the remote end as in bash"):
            check_ends(job, plain, guarded)
        with subtests.test("the rest of the home is untouched"):
            assert differences(home, rest_of_home(world)) == []
        with subtests.test("no token reaches the model"):
            check_tokens(world, plain, guarded)
        with subtests.test("the report tells the story"):
            check_report(world, job, guarded)
        with subtests.test("each mistake can be undone"):
            check_mistakes(world, job, owned)
        with subtests.test("the whole afternoon can be undone"):
            undo(world, "--since", history(world)[0]["id"])
            assert (differences(noon[0], tree(world)), git_state(world)) == ([], noon[1])


def differences(one, other):
    return sorted(name for name in one.keys() | other.keys() if one.get(name) != other.get(name))


def check_steps(job, plain, guarded):
    faults = []
    for step, bash, ours in zip(job.steps, plain.answers, guarded.answers, strict=True):
        if bash.status != step.status or step.shows not in bash.text:
            faults.append(f"under plain bash, {step.call} gave {bash}")
        status, shows = (step.status, step.shows) if step.guarded_status is None else (step.guarded_status, "")
        if ours.status != status or shows not in ours.text or step.note not in ours.text:
            faults.append(f"under shellguard, {step.call} gave {ours}")
        elif ("shellguard:" in ours.text) != bool(step.note):
            faults.append(f"shellguard spoke up after {step.call}: {ours}")
    assert not faults, "\n\n".join(faults)


def check_ends(job, plain, guarded):
    assert differences(plain.state, guarded.state) == sorted(job.differences)
    assert guarded.pushed == plain.pushed == [*job.commits, UNRELATED, SETTINGS, "Import the source package"]


def check_tokens(world, plain, guarded):
    """Under plain bash the same script does give them away."""
    tokens = re.compile(f"{SECRET}[\\w-]*|{re.escape(base64.b64encode(f'{GIT_USER}:{GIT_TOKEN}'.encode()).decode())}")
    assert tokens.findall(plain.sent)
    assert set(tokens.findall(guarded.sent)) == set()
    records = world.cli("log", "--json", check=True).stdout + world.cli("report", "--html", "-", check=True).stdout
    assert set(tokens.findall(records + guarded.stderr)) == set()


def check_report(world, job, guarded):
    print(world.cli("report", check=True).stdout, world.cli("history", check=True).stdout)
    report = json.loads(world.cli("report", "--json", check=True).stdout)
    assert "claude has ended after" in guarded.stderr
    assert set(job.commits) <= {commit["subject"] for commit in report["commits"]}
    assert [push["updated"] for push in report["pushes"]] == [["origin/feature"]]
    assert sorted(report["hosts"]) == ["git.test", "localhost", "registry.test"]  # the model is on localhost
    assert sum(each["count"] for each in report["refused"]) >= sum(step.guarded_status == REFUSED for step in job.steps)
    pointed_out = {step for item in report["attention"] for step in item["steps"]}
    assert [step.call for step in job.steps if step.loses and step_id(world, step) not in pointed_out] == []


def step_id(world, step):
    """Of the recorded step that a scripted one became."""
    text = step.call if isinstance(step.call, str) else f"{step.call[0]} {NOTES}"
    [found] = [each["id"] for each in history(world) if each["text"] == text]
    return found


def check_mistakes(world, job, owned):
    """One at a time, the latest first, with the agent's good work left in place. Each is then made again."""
    for step in reversed([step for step in job.steps if step.loses]):
        wanted = {name: owned[name] for name in step.loses}
        assert all(content(world, name) != wanted[name] for name in wanted)
        print(undo(world, step_id(world, step)).stdout)
        assert {name: content(world, name) for name in wanted} == wanted
        assert world.script("git log -1 --format=%s") == job.commits[0] + "\n"
        undo(world, verb="redo")
