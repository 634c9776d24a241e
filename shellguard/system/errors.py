"""The root of the errors that are the user's to mend."""

ONLY_JUDGES = "on Windows, only `check`, `test`, `policy` and `profile` work. Run commands under WSL2."


class ShellguardError(Exception):
    """Its message names the cause, and is all that the user is shown."""
