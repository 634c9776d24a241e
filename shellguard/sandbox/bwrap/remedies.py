"""Why bubblewrap does not start, and the exact fix."""

import os

from shellguard.sandbox.plan import SandboxError, UnavailableError

MISSING_BWRAP = (
    "bubblewrap is not installed. Install it: `sudo apt install bubblewrap` (Debian, Ubuntu), "
    "`sudo dnf install bubblewrap` (Fedora) or `sudo pacman -S bubblewrap` (Arch)."
)
_APPARMOR = (
    "AppArmor keeps bwrap from using user namespaces, as on Ubuntu 24.04. Allow it: "
    "`echo 'abi <abi/4.0>, profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }' "
    "| sudo tee /etc/apparmor.d/bwrap && sudo apparmor_parser -r /etc/apparmor.d/bwrap`."
)
_CONTAINER = (
    "This container does not allow namespaces. Start it with `--security-opt seccomp=unconfined "
    "--security-opt apparmor=unconfined --security-opt systempaths=unconfined`, or use `sandbox.backend: landlock`."
)
_DISABLED = (
    "User namespaces may be off. Turn them on: "
    "`sudo sysctl user.max_user_namespaces=15000 kernel.unprivileged_userns_clone=1`."
)


def _is_set(path: str) -> bool:
    try:
        with open(path) as file:
            return file.read().strip() == "1"
    except OSError:
        return False


def _last_words(stderr: str) -> str:
    return stderr.strip().rpartition("\n")[2] or "it ended without a message"


def plan_failure(stderr: str) -> SandboxError:
    return SandboxError(
        f"the sandbox could not be built ({_last_words(stderr)}). Check the paths that the policy names."
    )


def bwrap_failure(stderr: str, root: str = "") -> SandboxError:
    if _is_set(root + "/proc/sys/kernel/apparmor_restrict_unprivileged_userns"):
        remedy = _APPARMOR
    elif any(os.path.exists(root + marker) for marker in ("/.dockerenv", "/run/.containerenv")):
        remedy = _CONTAINER
    else:
        remedy = _DISABLED
    return UnavailableError(f"bubblewrap did not start ({_last_words(stderr)}). {remedy}")
