"""Compiles a file's rules, and notes on each entry where it is from, which decides between rules that conflict."""

from shellguard.analysis.windows import shell_path
from shellguard.policy.files.compiling import Allowance, compile_rule
from shellguard.policy.files.grants import without_stray_credentials
from shellguard.policy.files.merge import Settings
from shellguard.policy.files.reader import PolicyFile

PACK, TEMPLATE, MANAGED, USER, PROJECT, GRANTS = range(6)  # the values of `Rule.layer`
RULE_LISTS = {
    "command.deny": "deny", "command.ask": "ask", "command.allow": "allow",
    "ssh.denied_commands": "deny", "ssh.allowed_commands": "allow",
}  # fmt: skip


def annotated(
    file: PolicyFile, layer: int, rank: int, home: str, *, keeps_tests: bool = False, allowance: Allowance | None = None
) -> Settings:
    """The file's settings, whose entries are changed in place. Raises PolicyError."""
    settings = {key: given for key, given in file.settings.items() if keeps_tests or not key.startswith("tests.")}
    allowance = allowance or Allowance()
    for key, given in settings.items():
        for item in given.value if isinstance(given.value, list) else ():
            if isinstance(item.value, dict) and key != "sandbox.host_mounts":
                item.value["origin"] = item.origin
            if key in RULE_LISTS:
                item.value.update(decision=RULE_LISTS[key], layer=layer, rank=rank, pack=file.pack)
                compile_rule(item.value, shell_path(home), allowance)
            elif key in ("filesystem.deny_read", "filesystem.deny_write"):
                item.value.update(id=item.value.get("id") or key, pack=file.pack)
            elif key.startswith("credentials.") and isinstance(item.value, dict):
                item.value.update(rank=rank, is_grant=layer == GRANTS)
    return without_stray_credentials(settings) if layer == GRANTS else settings
