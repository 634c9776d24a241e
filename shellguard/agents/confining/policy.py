"""The policy for a confined agent's own process: that of its commands, and what the agent needs besides."""

from fnmatch import fnmatchcase

from msgspec.structs import replace

from shellguard.analysis.values import escape_glob
from shellguard.policy.model import Environment, Filesystem, Limits, Network, PathGroup, Policy
from shellguard.policy.rules.hosts import HostJudge
from shellguard.protocol.launches import ConfinedAgent

ORIGIN = "launch --confine"


def agents_policy(policy: Policy, agent: ConfinedAgent) -> Policy:
    own = [escape_glob(path) for path in (*agent.writes, agent.folder)]
    seen = [*own, *map(escape_glob, agent.reads)]
    changed = [escape_glob(path) for path in (*agent.rewrites, agent.folder)]
    network = _network(policy, agent)
    added = {f"network.{key} {host}" for key in ("allow", "deny") for host in getattr(network, key)}
    return replace(
        policy,
        confined_agent=agent.name,
        confined_state=own,
        # The lists still hold, but no allow-list names the agent's own helpers.
        command=replace(policy.command, default="allow", unknown="defer"),
        filesystem=_filesystem(policy.filesystem, agent, own),
        builtin_hidden=[replace(group, unless=[*group.unless, *seen]) for group in policy.builtin_hidden],
        builtin_protected=[replace(group, unless=[*group.unless, *changed]) for group in policy.builtin_protected],
        network=network,
        env=Environment(
            [*policy.env.passthrough, *agent.variables], policy.env.passthrough_all, policy.env.set | agent.set
        ),
        sandbox=replace(policy.sandbox, unavailable="refuse", bind_host_cache=False, gate="full"),
        limits=Limits(),  # they are for one command
        git=replace(policy.git, login="deny", signing="deny"),
        credentials={
            name: credential
            for name, credential in policy.credentials.items()
            if not any(fnmatchcase(each, glob) for each in credential.env for glob in agent.variables)
        },
        origins=dict.fromkeys(added, ORIGIN) | policy.origins,
    )


def _filesystem(filesystem: Filesystem, agent: ConfinedAgent, own: list[str]) -> Filesystem:
    settings = PathGroup(
        paths=[escape_glob(path) for path in agent.read_only],
        id="confined-agent",
        reason=f"It decides what {agent.name} runs, also when it is not confined.",
        instead=f"Change it outside, or in a {agent.name} that is not confined.",
        origin=ORIGIN,
    )
    return replace(
        filesystem,
        allow_write=[*filesystem.allow_write, *own],
        allow_read=[*filesystem.allow_read, *map(escape_glob, agent.reads)],
        deny_write=[*filesystem.deny_write, settings],
        project_root_only=False,
    )


def _network(policy: Policy, agent: ConfinedAgent) -> Network:
    network = policy.network
    sockets = [*network.allow_unix_sockets, escape_glob(agent.folder + "/socket")]
    if network.mode == "off":
        network = replace(
            network, mode="filtered", default="deny", allow=[], ask=[], registries="none", allow_local_outbound=False
        )
    judge = HostJudge(replace(policy, network=network))
    unwanted = [host for host in agent.telemetry if judge.host(host.replace("*", "x"), 443).verdict != "allow"]
    return replace(
        network,
        allow=[*network.allow, *agent.hosts],
        deny=[*network.deny, *unwanted],
        forward_ports=[*network.forward_ports, *network.expose_ports],  # so it reaches the servers of its commands
        expose_ports=[],
        allow_local_binding=True,  # for the browser's way back after a login
        allow_unix_sockets=sockets,
    )
