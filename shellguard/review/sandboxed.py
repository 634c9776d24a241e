"""Runs a command on a review run's copy, in an ordinary session."""

import os
import subprocess

from shellguard.client.main import as_utf8
from shellguard.client.shim import callers_bash
from shellguard.policy.model import Policy
from shellguard.policy.sources import Request
from shellguard.protocol import wire
from shellguard.protocol.commands import RunOptions
from shellguard.protocol.control import StartClient
from shellguard.protocol.overrides import to_overrides
from shellguard.review.run import Run
from shellguard.sandbox import backends
from shellguard.system import bootstrap, locations, processes
from shellguard.system.foreground import run_in_foreground, unless_from_terminal


def _dependency_mounts(run: Run, project: str) -> list[list[str]]:
    """Ways to show the left-out dependency folders, best first. Not every file system can be an overlay's top."""
    lasting, temporary, read_only = [], [], []
    for number, name in enumerate(run.start_state.dependencies):
        path = os.path.join(project, name)
        if name in run.start_state.partly_copied:
            top = os.path.join(run.worktree, name)  # so that changes to its tracked files land in the copy
        else:
            top = locations.make_private_dir(run.layer(name))
            temporary += ["--overlay-src", path, "--tmp-overlay", path]
            read_only += ["--ro-bind", path, path]
        work = locations.make_private_dir(f"{run.layers}/work/{number}")
        lasting += ["--overlay-src", path, "--overlay", top, work, path]
    return [lasting, temporary, read_only]


def _in_projects_place(run: Run, project: str) -> list[str]:
    """A prefix under which the copy stands at the project's own path, or nothing if bwrap cannot do that here.

    The whole session runs under it, so the sandbox, the gate and the rules need know nothing of the copy.
    """
    bwrap = locations.find_program("bwrap", outside=project)
    base = [bwrap or "", "--die-with-parent", "--dev-bind", "/", "/", "--bind", run.worktree, project]
    for mounts in _dependency_mounts(run, project) if bwrap else ():
        prefix = [*base, *mounts]
        nested = [
            *prefix,
            bwrap or "",
            "--unshare-user",
            "--unshare-pid",
            "--ro-bind",
            "/",
            "/",
            "--proc",
            "/proc",
            "true",
        ]
        if subprocess.run(nested, capture_output=True, stdin=subprocess.DEVNULL).returncode == 0:
            if "--tmp-overlay" in mounts:
                run.notices.append("anything that the run wrote to dependency folders with no tracked file is lost")
            return prefix
    return []


def run_sandboxed(run: Run, request: Request, policy: Policy, arguments: list[str], options: RunOptions) -> int:
    names = backends.names(policy.sandbox.backend)
    prefix = (
        _in_projects_place(run, request.project) if backends.can_stand_in_for_project(policy.sandbox.backend) else []
    )
    cwd = run.directory_in_copy(os.getcwd())
    if prefix:
        prefix += ["--chdir", request.project + cwd[len(run.worktree) :]]
    else:
        request = run.request_in_copy(request)
    run.save(backend=names[0] if prefix else names[-1])
    options = options.replace(
        project=as_utf8(request.project),
        original=as_utf8(request.original),
        overrides=to_overrides(request.options),
        parent=os.getpid(),
    )
    start = StartClient(
        python=bootstrap.launcher(),
        bash=callers_bash(os.environ),
        arguments=list(map(as_utf8, arguments)),
        options=options,
    )

    def pass_on(pid: int, number: int) -> None:
        """To the client, past the bwrap that a signal would simply kill."""
        unless_from_terminal([pid, *processes.descendants([pid])[1 : 1 + bool(prefix)]][-1], number)

    if prefix:
        prefix = ["env", "--ignore-signal=INT,QUIT", *prefix, "env", "--default-signal=INT,QUIT"]
    descriptor = bootstrap.passed_file(wire.encode(start), run.folder)  # the options may hold secrets
    os.set_inheritable(descriptor, True)
    try:
        client = [*bootstrap.command("shellguard.client.delegated"), str(descriptor)]
        return run_in_foreground([*prefix, *client], os.environ, cwd, pass_on=pass_on)
    finally:
        os.close(descriptor)
