"""All that follows from one policy, and the few of those that a session keeps."""

from collections.abc import Mapping

from msgspec import Struct

from shellguard.agents.confining.policy import agents_policy
from shellguard.policy import loading
from shellguard.policy.git.repositories import Unstaged
from shellguard.policy.judge import Backstop, Judge
from shellguard.policy.model import Policy
from shellguard.policy.rules.authorship import Authorship
from shellguard.policy.rules.inspection import LiveInspector
from shellguard.policy.rules.machine import path_policy_of
from shellguard.policy.rules.paths import PathPolicy
from shellguard.policy.sources import Request, Sources, are_unchanged
from shellguard.protocol.launches import ConfinedAgent
from shellguard.sandbox.pool import SandboxPool
from shellguard.sandbox.started import Sandbox
from shellguard.supervisor.credentials import PolicyCredentials, SessionCredentials
from shellguard.supervisor.environment import CommandEnvironment
from shellguard.supervisor.servers import SessionServers
from shellguard.system import locations
from shellguard.undo.scope import Scope

_MAX_CONTEXTS = 4


class PolicyContext(Struct, frozen=True, kw_only=True, eq=False):
    """Complete when it is made, and shared by the commands that run under it. An edited policy gets a new one."""

    policy: Policy
    sources: Sources
    host_paths: PathPolicy  # for files as the host has them
    judge: Judge  # of a command line. Like the next, it sees files as commands do
    gate_judge: Judge
    sandbox: Sandbox
    credentials: PolicyCredentials
    environment: CommandEnvironment
    undo_scope: Scope
    bash: str

    def notices(self) -> list[str]:
        return [*self.policy.notices, *self.credentials.notices()]


class Prepared(Struct, frozen=True):
    context: PolicyContext
    warnings: list[str]  # for this command's caller


class ContextCache:
    """Like its pool, it is for one thread at a time. Any thread may read `latest`."""

    def __init__(
        self,
        pool: SandboxPool,
        authorship: Authorship,
        unstaged: Unstaged,
        credentials: SessionCredentials,
        agent: ConfinedAgent | None,
    ) -> None:
        """With `agent`, the session is that of a confined agent's own process."""
        self._agent = agent
        self._followed: Sources | None = None  # of the policy whose network rules that agent has now
        self._credentials = credentials
        self._pool = pool
        self._authorship = authorship
        self._unstaged = unstaged
        self._contexts: dict[str, PolicyContext] = {}
        self.latest: PolicyContext | None = None

    def unchanged_latest(self) -> PolicyContext | None:
        latest = self.latest
        return latest if latest and are_unchanged(latest.sources) and self._pool.is_unchanged(latest.sandbox) else None

    def prepare(self, request: Request, environ: Mapping[str, str], checked: PolicyContext | None) -> Prepared:
        """`checked` has been found unchanged since the client connected. Raises PolicyError and SandboxError."""
        key = repr(request)
        context, notices = self._contexts.get(key), []
        if context is None or not (context is checked or self._refresh(context)):
            previous, context = context, self._make(request, environ, context)
            said = previous.notices() if previous else []
            notices = [each for each in context.notices() if each not in said] + context.sandbox.notices
            self._keep(key, context)
        self.latest = context
        sandbox = context.sandbox
        return Prepared(
            context, [*notices, *sandbox.network.follow(context.credentials), *sandbox.warnings, *sandbox.gaps()]
        )

    def keep_up(self, request: Request, environ: Mapping[str, str]) -> list[str]:
        """For a confined agent, which cannot move to another sandbox. Returns warnings. Raises PolicyError."""
        assert self._agent and self.latest
        first, warnings = self.latest, []
        if not self._pool.guard_new_files(first.sandbox):
            warnings.append("a hidden or protected file is new, and is not guarded from the agent itself")
        if not are_unchanged(self._followed or first.sources):
            policy, self._followed = loading.load(request)
            policy = agents_policy(policy, self._agent)
            host_paths = path_policy_of(policy, request, environ, self._authorship)
            warnings += self._pool.network_under(first.sandbox, host_paths, environ).follow(first.credentials)
            if (policy.filesystem, policy.credentials) != (first.policy.filesystem, first.policy.credentials):
                warnings.append("the agent itself keeps its first paths and credentials until it is started again")
        return warnings

    def _refresh(self, context: PolicyContext) -> bool:
        return are_unchanged(context.sources) and self._pool.refresh(context.sandbox)

    def _make(self, request: Request, environ: Mapping[str, str], previous: PolicyContext | None) -> PolicyContext:
        policy, sources = loading.load(request)
        policy = agents_policy(policy, self._agent) if self._agent else policy
        host_paths = path_policy_of(policy, request, environ, self._authorship)
        bash = locations.real_bash(environ, request.project)
        sandbox = self._pool.start(host_paths, environ, previous.sandbox if previous else None)
        files = sandbox.files()
        seen = files.adapt(host_paths, at_gate=False)
        inspector = LiveInspector(
            seen,
            has_gate=sandbox.has_gate,
            sees_files=sandbox.sees_files,
            listener_at=SessionServers(sandbox.spawner.pid, seen.files).listener_at,
            install_prefix=sandbox.variables.get("npm_config_prefix", ""),
        )
        credentials = self._credentials.for_policy(host_paths, sandbox, environ)
        return PolicyContext(
            policy=policy,
            sources=sources,
            host_paths=host_paths,
            judge=Judge(seen, sandbox.backstop, inspector),
            gate_judge=Judge(files.adapt(host_paths, at_gate=True), Backstop.GATE, inspector),
            sandbox=sandbox,
            credentials=credentials,
            environment=CommandEnvironment(host_paths, sandbox, self._unstaged, credentials, bash=bash),
            undo_scope=Scope.of(host_paths),
            bash=bash,
        )

    def _keep(self, key: str, context: PolicyContext) -> None:
        if previous := self._contexts.pop(key, None):
            self._pool.release(previous.sandbox)
        self._contexts[key] = context
        while len(self._contexts) > _MAX_CONTEXTS:
            self._pool.release(self._contexts.pop(next(iter(self._contexts))).sandbox)
        self._pool.prune([each.sandbox for each in self._contexts.values()])
