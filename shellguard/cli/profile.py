"""`shellguard profile`."""

import os
import shlex
from argparse import ArgumentParser, Namespace

from shellguard.analysis.windows import shell_path
from shellguard.api import Checker
from shellguard.cli import common
from shellguard.container.arguments import WORKSPACE, Folders, run_arguments
from shellguard.container.engines import Engine, choose
from shellguard.container.image import DEFAULT_IMAGE
from shellguard.policy.model import Policy
from shellguard.policy.testing import HOME, PROJECT, imaginary_path_policy
from shellguard.sandbox import backends
from shellguard.sandbox.planner import Planner
from shellguard.sandbox.survey import Survey
from shellguard.system import locations


def profile_parser() -> ArgumentParser:
    parser = common.new_parser("profile", "shellguard profile --backend seatbelt")
    common.add_policy_options(parser)
    return parser


def profile(options: Namespace) -> int:
    checker = Checker(common.request_of(options), os.environ)
    common.warn_of(checker.policy.notices)
    if checker.policy.sandbox.backend == "container":
        print(_container_command(checker.policy))
        return 0
    backend = backends.named(backends.names(checker.policy.sandbox.backend)[0])
    common.warn_of(f"{backend.name} cannot enforce {key}: {why}" for key, why in backend.gaps(checker.policy))
    path_policy, environ = checker.path_policy, dict(os.environ)
    if os.name == "nt":
        common.warn_of([f"Windows has no sandbox, so this is the profile for an empty project at {PROJECT}"])
        path_policy, environ = imaginary_path_policy(checker.policy), {"HOME": HOME}
    folder = shell_path(locations.state_dir(environ)) + "/sessions/SESSION"
    temporary = folder + "/tmp" if backend.has_mounts else "/tmp/shellguard-SESSION"
    temporary = "/tmp" if checker.policy.sandbox.tmp == "host" else temporary
    confinement = Planner(path_policy, environ, folder, temporary, creates=False).plan(has_mounts=backend.has_mounts)
    guards = [] if os.name == "nt" else Survey(path_policy, confinement, masks_sockets=backend.has_mounts).guards()
    print(backend.profile(confinement, guards), end="")
    return 0


def _container_command(policy: Policy) -> str:
    engine = choose(policy.container.engine)
    engine = engine if engine.name else Engine("docker", "missing", "")
    folders = Folders("RUN/worktree", "RUN/output", "STATE/container-home", "STATE/container-cache", "RUN/shared")
    groups = [*run_arguments(engine, policy, folders, "NAME", [], WORKSPACE), [policy.container.image or DEFAULT_IMAGE]]
    return " \\\n  ".join(map(shlex.join, groups))
