"""Fixtures. Whatever runs does so in a World: a scratch HOME, and a network namespace of its own."""

import os
import shutil
import sys
from contextlib import ExitStack
from functools import cache

import pytest
from hypothesis import HealthCheck, settings
from world import CLIENTS, HOMES, OLD_BWRAP, ORDINARY, REPOSITORY, Installation, World

from shellguard.policy.testing import ImaginaryMachine

SEPARATE_SUITES = {
    "--afternoon": REPOSITORY / "tests/afternoon",
    "--agents": REPOSITORY / "tests/agents",
    "--ray": REPOSITORY / "tests/on_ray",
}

pytest_plugins = ["pytester"]
pytest.register_assert_rewrite("faults")
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--afternoon", action="store_true", help="leave an agent alone with real projects instead")
    parser.addoption("--agents", action="store_true", help="drive the real agents instead of the usual tests")
    parser.addoption("--ray", action="store_true", help="run the tests on a local Ray instead of the usual ones")
    parser.addoption("--client", choices=CLIENTS, default=CLIENTS[0], help="for the tests that do not try each one")
    parser.addoption("--old-bwrap", action="store_true", help="run everything on the bubblewrap that setup.sh unpacks")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    """Tests make homes and projects in `tmp_path` too."""
    config.option.basetemp = config.option.basetemp or HOMES / "pytest"
    Installation.default_client = config.getoption("--client")


def pytest_ignore_collect(collection_path, config):
    if collection_path.name == "windows":  # it has no use for this file
        return True
    if collection_path.name.startswith("test_"):
        folder = collection_path.parent
        return any((folder == own) != config.getoption(option) for option, own in SEPARATE_SUITES.items()) or None
    return None


@pytest.fixture(scope="session", autouse=True)
def _scratch_home(tmp_path_factory):
    """For what is called in this process."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("XDG_", "SHELLGUARD_"))]:
            patch.delenv(name)
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
        yield


@pytest.fixture(scope="session")
def installation_with(request):
    """Gives the installation that has a certain client."""
    with ExitStack() as stack:

        @cache
        def install(client):
            installed = stack.enter_context(Installation(client=client))
            if request.config.getoption("--old-bwrap"):
                shutil.copy(OLD_BWRAP, installed.bin)
            return installed

        yield install


@pytest.fixture(scope="session")
def installation(installation_with):
    return installation_with(Installation.default_client)


@pytest.fixture(params=CLIENTS)
def each_installation(request, installation_with):
    return installation_with(request.param)


@pytest.fixture
def world(installation):
    """As an ordinary user."""
    with World(installation, ORDINARY) as made:
        yield made


@pytest.fixture
def warm(each_installation):
    """A world for each client. Its session is running, since a first command is always the Python client's."""
    with World(each_installation, ORDINARY) as made:
        made.out("true")
        yield made


@pytest.fixture(params=["ordinary", "root"] if os.getuid() == 0 else ["ordinary"])
def anyone(request, installation):
    with World(installation, ORDINARY if request.param == "ordinary" else None) as made:
        yield made


@pytest.fixture
def machine(tmp_path):
    """Makes an imaginary machine with the given policy."""

    def make(policy=""):
        path = tmp_path / "policy.yaml"
        path.write_text(policy)
        return ImaginaryMachine(str(path))

    return make


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("linux") and sys.platform != "linux":
            item.add_marker(pytest.mark.skip(reason="needs Linux"))
        if item.get_closest_marker("macos") and sys.platform != "darwin":
            item.add_marker(pytest.mark.skip(reason="needs macOS: unverified"))
