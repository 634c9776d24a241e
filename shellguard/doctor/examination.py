"""The whole report."""

import os
from collections.abc import Mapping

from shellguard.audit.otlp.deliveries import deliveries
from shellguard.client import native
from shellguard.container.image import container_status
from shellguard.doctor.agents import examine_agents
from shellguard.doctor.backends import try_backend
from shellguard.doctor.findings import Finding
from shellguard.policy import loading
from shellguard.policy.model import Policy
from shellguard.protocol.inside import is_inside
from shellguard.sandbox import backends
from shellguard.system import locations, logs
from shellguard.system.errors import ShellguardError
from shellguard.system.paths import ancestors
from shellguard.undo.store import store_folder


def examine(environ: Mapping[str, str], cwd: str) -> list[Finding]:
    if is_inside():
        return [Finding("sandbox", "ok", "this is inside a sandbox. Run doctor outside for the whole report")]
    policy = None
    try:
        policy, _ = loading.load(loading.request_for(environ, cwd))
        findings = [
            Finding("policy", "ok", ", ".join([*policy.managed_files, *policy.files]) or "the default template")
        ]
        findings += [Finding("policy", "warning", notice) for notice in policy.notices]
    except ShellguardError as error:
        findings = [Finding("policy", "failed", str(error))]
    for name in backends.names("auto"):
        findings += try_backend(name, environ)
    container = container_status(policy or Policy(), environ)
    findings += [
        Finding("container", "ok" if container.state == "ready" else "absent", container.detail),
        _client(),
        *examine_agents(environ),
        _undo(policy or Policy(), environ, cwd),
        *_collectors(policy or Policy(), environ),
        _log(environ),
    ]
    if policy and policy.sandbox.gate == "programs":
        findings.append(Finding("gate", "warning", f"it sees no file call, by {policy.origin('sandbox.gate')}"))
    return [*findings, _sandbox(policy, findings)]


def _sandbox(policy: Policy | None, findings: list[Finding]) -> Finding:
    """The first back end that has worked and that can enforce the policy, if that has loaded."""
    wanted = policy.sandbox.backend if policy else "auto"
    failure = (
        "the policy turns the sandbox off" if wanted == "none" else f"no back end works for `sandbox.backend: {wanted}`"
    )
    for name in (each.name for each in findings if each.state == "ok" and each.name in backends.names(wanted)):
        try:
            if policy:
                backends.check_enforces(backends.named(name), policy)
        except ShellguardError as error:
            failure = str(error)
        else:
            return Finding("sandbox", "ok", f"commands run under {name}")
    return Finding("sandbox", "failed", failure)


def _client() -> Finding:
    if fault := native.fault():
        return Finding("client", "ok", f"Python, which is slower: {fault}")
    return Finding("client", "ok", "native")


def _undo(policy: Policy, environ: Mapping[str, str], cwd: str) -> Finding:
    if not policy.undo.enabled:
        return Finding("undo", "absent", "undo.enabled is false")
    store = store_folder(locations.state_dir(environ))
    nearest = next(filter(os.path.exists, ancestors(store)))
    if not (os.path.isdir(nearest) and os.access(nearest, os.W_OK)):
        return Finding("undo", "warning", f"nothing can be saved, because {nearest} is not a writable folder")
    is_apart = os.stat(nearest).st_dev != os.stat(cwd).st_dev
    copies = ", on another file system, so a deleted file is copied, up to undo.max_copy" if is_apart else ""
    return Finding("undo", "ok", f"old versions go to {store}{copies}")


def _collectors(policy: Policy, environ: Mapping[str, str]) -> list[Finding]:
    return [
        Finding("opentelemetry", "warning" if each.problem or each.dropped else "ok", each.summary())
        for each in deliveries(environ, policy.audit.otlp_endpoint)
    ]


def _log(environ: Mapping[str, str]) -> Finding:
    path = logs.log_path(environ)
    if not (times := logs.internal_error_times(environ)):
        return Finding("log", "ok", f"no internal error in {path}")
    count = "1 internal error" if len(times) == 1 else f"{len(times)} internal errors, the last"
    return Finding("log", "warning", f"{count} at {times[-1]}. See {path}. Deleting its folder clears this")
