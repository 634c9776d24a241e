"""Starts an agent wired to the shim, and clears up after it."""

import os
import shutil
import tempfile

import msgspec

from shellguard.agents import wiring
from shellguard.client import sessions
from shellguard.policy import loading
from shellguard.policy.sources import Request
from shellguard.protocol import folders
from shellguard.protocol.launches import VARIABLE, LaunchSettings
from shellguard.system import locations
from shellguard.system.errors import ShellguardError
from shellguard.system.files import make_temporary_folder, remove_tree
from shellguard.system.foreground import run_in_foreground


def launch_agent(
    agent: str, arguments: list[str], request: Request, cwd: str, variables: dict[str, str], approve: str
) -> int:
    program = shutil.which(agent)
    if program is None:
        raise ShellguardError(f"{agent} is not installed, or is not on PATH")
    loading.require_narrow_root(request)
    if loading.load(request)[0].sandbox.backend == "container":
        raise ShellguardError("an agent goes into a container whole: `shellguard run --backend container -- AGENT`")
    folder = tempfile.mkdtemp(dir=locations.make_private_dir(os.path.join(request.state_dir, "launches")))
    temporary = make_temporary_folder()
    name = f"{agent}-{os.getpid()}"
    try:
        launch = LaunchSettings(
            policy=request.policy,
            original=request.original,
            options=request.options,
            variables=variables,
            approve=approve,
            temporary=temporary,
            owner=os.getpid(),
        )
        locations.write_atomically(folder + "/launch.json", msgspec.json.encode(launch), syncs=False)
        environ = {**os.environ, VARIABLE: folder + "/launch.json", "TMPDIR": temporary, "PWD": cwd}
        environ |= {"SHELLGUARD_SESSION": name, "SHELLGUARD_PROJECT": request.project}
        arguments, more = wiring.for_one_run(agent, program, arguments, environ, folder)
        return run_in_foreground([program, *arguments], environ | more, cwd)
    finally:
        for session_folder in folders.session_folders(os.environ):
            if (identity := folders.read_identity(session_folder)) and identity.name == name:
                sessions.stop(session_folder)
        remove_tree(folder)
        remove_tree(temporary)
