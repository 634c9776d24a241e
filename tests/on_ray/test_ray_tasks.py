"""examples/ray_tasks.py and `shellguard.run`, on a Ray in the world's own network namespace."""

import json
import os
import signal
import subprocess
import uuid

import pytest
from world import PYTHON, REPOSITORY, wait_for

pytestmark = pytest.mark.linux
WORKERS = 2
DRIVER = f"""
import json, os, runpy, sys
import ray, shellguard
ray.init(address="local", num_cpus={WORKERS}, include_dashboard=False, log_to_driver=False, object_store_memory=10**8)
{{source}}
sys.stdout.flush()
sys.stdin.read()
ray.shutdown()
"""


@pytest.fixture
def on_ray(world):
    """Starts a driver that runs some Python. Its Ray lasts until its stdin is closed."""
    library = world.mkdir("~/ray")
    subprocess.run([*world.enter, "mount", "--bind", "-o", "ro", REPOSITORY / ".venv/ray", library], check=True)
    world.mount_tmpfs("/tmp", "1g")  # for Ray's logs and sockets
    world.write("ray_tasks.py", (REPOSITORY / "examples/ray_tasks.py").read_text())
    # Without this file Ray asks the clouds' metadata addresses where it is, even with usage stats off.
    world.write("~/ray_bootstrap_config.yaml", "max_workers: 0\n")
    environment = {
        "PYTHONPATH": f"{world.installation.library}:{library}",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system: use the loopback address, and look for no route
    }
    drivers = []

    def start(source):
        drivers.append(world.start(PYTHON, "-c", DRIVER.format(source=source), env=environment, stderr=None))
        return drivers[-1]

    yield start
    for driver in drivers:
        driver.stdin.close()
        driver.wait(60)


def unique_seconds():
    """An argument by which a `sleep` can be found."""
    return str(uuid.uuid4().int % 10**6 + 10**6)


def sleepers(seconds):
    return int(subprocess.run(["pgrep", "-cfx", f"sleep {seconds}"], capture_output=True).stdout)


@pytest.mark.parametrize("backend", ["bwrap", "landlock"])
def test_each_task_of_the_example_has_its_own_session_and_ends_it(world, on_ray, backend):
    """The workers inherit a session's name and a project, and the tasks' folders lie in one repository."""
    world.policy(f"sandbox: {{backend: {backend}}}")
    world.env["SHELLGUARD_PROJECT"] = str(world.project)
    world.out("true")
    (inherited,) = world.sessions()
    driver = on_ray('sys.argv[1:] = ["runs"]; runpy.run_path("ray_tasks.py", run_name="__main__")')
    outcomes = [json.loads(driver.stdout.readline()) for _ in range(20)]
    for number, outcome in enumerate(outcomes):
        assert outcome["results"] == [{"status": 0, "output": each} for each in ("", "", f"{number}\n")]
        assert [step["text"] for step in outcome["steps"]] == [f"echo {number} > answer", "mv answer final"]
        assert os.listdir(outcome["project"]) == ["final"]
    sessions = [{step["session"] for step in outcome["steps"]} for outcome in outcomes]
    assert [len(each) for each in sessions] == [1] * 20 and len(set().union(*sessions)) == 20
    assert [each["id"] for each in world.sessions()] == [inherited["id"]]


def test_sessions_that_nobody_stops_are_apart_and_end_with_their_worker(world, on_ray):
    del world.env["SHELLGUARD_SESSION"]
    seconds = unique_seconds()
    driver = on_ray(f"""
@ray.remote
def task(project):
    os.mkdir(project)
    text = "cat /tmp/mark 2>/dev/null; pwd > /tmp/mark; sleep {seconds} &>/dev/null &"
    seen = shellguard.run(text, shell=True, cwd=project, check=True, capture_output=True, text=True).stdout
    return project, os.getpid(), seen
print(json.dumps(ray.get([task.remote(os.path.expanduser(f"~/task-{{number}}")) for number in range(20)])))""")
    outcomes = json.loads(driver.stdout.readline())
    workers = {project: worker for project, worker, _ in outcomes}
    assert [seen for _, _, seen in outcomes] == [""] * 20
    assert 1 < len(set(workers.values())) < 20, "the workers were to be reused"

    def projects_with_sessions():
        return sorted(each["project"] for each in world.sessions())

    assert projects_with_sessions() == sorted(workers)
    wait_for(lambda: sleepers(seconds) == 20)
    killed = outcomes[0][1]
    os.kill(killed, signal.SIGKILL)
    others = sorted(project for project, worker in workers.items() if worker != killed)
    wait_for(lambda: projects_with_sessions() == others and sleepers(seconds) == len(others), 60)
    driver.stdin.close()
    wait_for(lambda: not world.sessions() and not sleepers(seconds), 60)


@pytest.mark.parametrize("backend", ["bwrap", "landlock"])
def test_a_task_of_the_example_that_is_killed_leaves_nothing_running(world, on_ray, backend):
    """A forced cancel ends the worker at once, so the task's own `stop` never runs."""
    world.policy(f"sandbox: {{backend: {backend}}}")
    seconds = unique_seconds()
    driver = on_ray(f"""
attempt = runpy.run_path("ray_tasks.py")["attempt"]
task = attempt.remote(os.path.abspath("runs"), ["setsid sleep {seconds} &>/dev/null &", "exec sleep {seconds}"])
input()
ray.cancel(task, force=True)""")
    wait_for(lambda: len(world.sessions()) == 1 and sleepers(seconds) == 2, 60)
    print(file=driver.stdin, flush=True)
    wait_for(lambda: not world.sessions() and not sleepers(seconds), 60)
    assert driver.poll() is None
