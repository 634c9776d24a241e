"""The messages that start a supervisor, and those of `status`, `approve`, `undo` and `stop`. Each gets one reply."""

from shellguard.protocol.commands import Run, RunOptions
from shellguard.protocol.wire import Message, Record

SUPERVISOR = "shellguard.supervisor.server"  # the module whose `main` is one


class Start(Message, tag="start"):
    """On the new process's stdin."""

    folder: str
    name: str
    owner: int
    first: Run


class Started(Message, tag="started"):
    is_taken: bool = False  # by another supervisor
    failure: str = ""


class GetStatus(Message, tag="get-status"):
    pass


class PendingRequest(Record):
    id: str
    subject: str
    cwd: str
    rule: str | None = None
    reason: str | None = None
    other_reasons: list[str] = []
    choices: dict[str, str]
    holds_command: bool = False  # one is waiting for the answer now
    always: list[str] = []  # the entries that this choice would store


class Status(Message, tag="status"):
    """Its fields are those of a session in `shellguard status --json`."""

    id: str
    name: str | None = None
    pid: int
    owner: int | None = None
    project: str
    shellguard: str
    started: str
    last_command: str
    commands: int
    running: int
    backend: str | None = None
    mode: str | None = None
    network: str | None = None
    gate: bool = False
    gate_sees_files: bool = False
    capture: bool = False
    capture_failure: str | None = None
    warnings: list[str] = []
    pending: list[PendingRequest] = []
    dropped_variables: list[str] = []  # the names of those that the latest command did not get


class Approve(Message, tag="approve"):
    request: str
    choice: str  # once, session, always, unsandboxed or deny


class Approved(Message, tag="approved"):
    subject: str | None = None  # None if no such request waits, or if there is a problem
    choice: str = ""  # as it counts
    problem: str = ""  # why a request that waits cannot be answered so
    file: str = ""  # in which `entries` have been stored
    entries: list[str] = []


class WriteSteps(Message, tag="write-steps"):
    """Those that are still running, as far as they have come."""


class StepsWritten(Message, tag="steps-written"):
    pass


class BeginStep(Message, tag="begin-step"):
    """To a confined agent's session: what it edits from now on is another undo step."""

    text: str  # empty if no tool is known


class StepBegun(Message, tag="step-begun"):
    environment: bytes  # that the agent began with


class Stop(Message, tag="stop"):
    pass


class Stopped(Message, tag="stopped"):
    pass


class StartClient(Message, tag="start-client"):
    """For a client that a review run starts as a process of its own."""

    python: list[str]
    bash: str
    arguments: list[str]
    options: RunOptions
