"""Where the shim and the hook are that `setup --managed` writes for all users. The client can afford this import."""

import sys

TOP = "/Library/Application Support/shellguard" if sys.platform == "darwin" else "/etc/shellguard"
FOLDER = TOP + "/shim/managed"  # in the form that `locations.is_generated` knows
SHIM = FOLDER + "/bash"
HOOK = FOLDER + "/shellguard-hook"
QUOTED_HOOK = f"'{HOOK}'" if " " in HOOK else HOOK


def hook_arguments(shell_arguments: "list[str]", quoted_hook: str = QUOTED_HOOK) -> "list[str]":
    """The arguments for a hook, if a shell is asked to run that and nothing else. Otherwise none."""
    if len(shell_arguments) != 2 or not shell_arguments[1].startswith(quoted_hook + " "):
        return []
    words = shell_arguments[1][len(quoted_hook) :].split(" ")[1:]
    return words if words[0].isalpha() and words[1:] in ([], ["--rewrite"]) else []
