"""Forwards the shims of release 0.1, which run this file by its path, and has each replace itself."""


def run_shim(hook: str, quoted_hook: str, supervisor: "list[str]", bash: str) -> None:
    # The supervisor's last argument is Python that sets up the import path, and then imports a module that is gone.
    exec(supervisor[-1].rpartition("; from ")[0])
    from shellguard.client import shim

    exec(shim.renew(hook, bash))
