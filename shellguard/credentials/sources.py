"""Gets a credential's secret from a variable, a file or a command."""

import os
import threading
import time
from collections.abc import Mapping

from msgspec import Struct

from shellguard.credentials.bindings import Secret, SourceError
from shellguard.credentials.programs import DEFAULT_SECONDS, program_name, run_trusted
from shellguard.credentials.secret_files import read_secret_file
from shellguard.policy.files.document import decode
from shellguard.policy.files.envfile import parse_env_file
from shellguard.policy.model import Credential, SecretSource
from shellguard.policy.rules.paths import PathPolicy
from shellguard.system import cache, locations
from shellguard.system.errors import ShellguardError
from shellguard.system.messages import byte_size, plain

MAX_SECRET = 16 * 1024
_FAILURE_SECONDS = 2  # for which requests that came together share a command's failure


class NoValueError(SourceError):
    """This source has nothing, so the next is tried."""


class _CommandResult:
    """What a command last gave."""

    def __init__(self) -> None:
        self.lock = threading.Lock()  # held while it runs
        self.value = ""
        self.failure: SourceError | None = None
        self.failed_at = 0.0


class PeekedFile(Struct, frozen=True):
    stamp: object
    host_paths: PathPolicy
    value: str | None  # None if it has none, and empty if it cannot be used


class Sources:
    """One for a session. Any thread may use it."""

    def __init__(self, seconds: float = DEFAULT_SECONDS) -> None:
        self._seconds = seconds
        self._runs: dict[tuple[str, SecretSource], _CommandResult] = {}  # by the credential's name
        self._peeked: dict[SecretSource, PeekedFile] = {}

    def read(self, name: str, credential: Credential, host_paths: PathPolicy, environ: Mapping[str, str]) -> Secret:
        """From the first source that has a value. Raises SourceError."""
        lacks: list[NoValueError] = []
        for source in credential.sources:
            try:
                if source.command:
                    return Secret(self._from_command(name, source, host_paths, environ))
                return Secret(_from_file(source, host_paths, environ) if source.file else _from_env(source, environ))
            except NoValueError as error:
                lacks.append(error)
        if not lacks:
            raise SourceError("it has no source", "Ask the user to give it one, under `from` in the policy.")
        raise SourceError(", and ".join(map(str, lacks)), lacks[-1].instead)

    def peek(self, name: str, credential: Credential, host_paths: PathPolicy, environ: Mapping[str, str]) -> str:
        """What `read` would give, if that is known without running anything. Otherwise nothing."""
        for source in credential.sources:
            if source.command:
                run = self._runs.get((name, source))
                value = "" if run is None else None if isinstance(run.failure, NoValueError) else run.value
            elif source.file:
                value = self._peek_at_file(source, host_paths, environ)
            else:
                value = _peek_at(source, host_paths, environ)
            if value is not None:
                return value
        return ""

    def forget(self, name: str) -> None:
        """Its commands run again when it is next read."""
        for (owner, _), run in list(self._runs.items()):
            if owner == name:
                run.value = ""

    def _peek_at_file(self, source: SecretSource, host_paths: PathPolicy, environ: Mapping[str, str]) -> str | None:
        stamp, peeked = cache.stamp([source_path(source, host_paths)]), self._peeked.get(source)
        if peeked is None or peeked.stamp != stamp or peeked.host_paths is not host_paths:
            peeked = self._peeked[source] = PeekedFile(stamp, host_paths, _peek_at(source, host_paths, environ))
        return peeked.value

    def _from_command(self, name: str, source: SecretSource, host_paths: PathPolicy, environ: Mapping[str, str]) -> str:
        run = self._runs.setdefault((name, source), _CommandResult())
        with run.lock:
            if value := run.value:
                return value
            if run.failure is None or time.monotonic() > run.failed_at + _FAILURE_SECONDS:
                try:
                    value = run.value = self._run(source, host_paths, environ)
                    run.failure = None
                    return value
                except SourceError as error:
                    run.failure, run.failed_at = error, time.monotonic()
            raise type(run.failure)(str(run.failure), run.failure.instead)

    def _run(self, source: SecretSource, host_paths: PathPolicy, environ: Mapping[str, str]) -> str:
        try:
            output = run_trusted(source.command, host_paths, environ, seconds=self._seconds)
        except SourceError as error:
            raise NoValueError(str(error), error.instead) from None
        return checked(output.decode("utf-8-sig", "replace"), f"the output of {program_name(source.command)}")


def source_path(source: SecretSource, host_paths: PathPolicy) -> str:
    return os.path.join(host_paths.project, locations.at_home(source.file, host_paths.home))


def checked(raw_value: str, place: str) -> str:
    """Without the white space around it. Raises SourceError unless a header can hold it."""
    value = raw_value.strip()
    if not value:
        raise NoValueError(f"{place} is empty", "Ask the user to put the secret there.")
    if len(value) > MAX_SECRET:
        fault = f"is longer than {byte_size(MAX_SECRET)}"
    elif "\n" in value or "\r" in value:
        fault = "has more than one line"
    elif not (value.isascii() and value.isprintable()):
        fault = "holds a control character or one that is not ASCII"
    else:
        return value
    raise SourceError(f"{place} {fault}, so it cannot go in a header", "Ask the user to leave only the secret there.")


def _peek_at(source: SecretSource, host_paths: PathPolicy, environ: Mapping[str, str]) -> str | None:
    try:
        return _from_file(source, host_paths, environ) if source.file else _from_env(source, environ)
    except SourceError as error:
        return None if isinstance(error, NoValueError) else ""


def _from_env(source: SecretSource, environ: Mapping[str, str]) -> str:
    place = f"the variable {plain(source.env)}"
    if not environ.get(source.env, "").strip():
        raise NoValueError(
            f"{place} is {'empty' if source.env in environ else 'not set'} outside the sandbox",
            "Ask the user to set it, and to start the agent again.",
        )
    return checked(environ[source.env], place)


def _from_file(source: SecretSource, host_paths: PathPolicy, environ: Mapping[str, str]) -> str:
    path = source_path(source, host_paths)
    content, shown = read_secret_file(path, host_paths, environ), plain(path)
    if content is None:
        raise NoValueError(f"{shown} does not exist", "Ask the user to put the secret there.")
    try:
        text = parse_env_file(content, shown, source.key).get(source.key) if source.key else decode(content, shown)
    except ShellguardError as error:
        raise SourceError(str(error), "Ask the user to mend the file.") from None
    if text is None:
        raise NoValueError(f"{shown} does not set {plain(source.key)}", "Ask the user to put the secret there.")
    return checked(text, f"{plain(source.key)} in {shown}" if source.key else shown)
