"""Writes docs/rules.md from the rule packs. A test checks that the page is current."""

from pathlib import Path, PurePosixPath

from shellguard.policy.agent_homes import HOMES
from shellguard.policy.testing import ImaginaryMachine

PAGE = Path(__file__).resolve().parent.parent / "docs/rules.md"
HEAD = """\
# Built-in rules

shellguard applies the rules on this page unless your [policy](glossary.md#policy) says otherwise. A refusal gives
the id of its rule, which you can look up here. To turn off a rule, or a group of paths, list its id:

```yaml
command:
  disable: [git-stash-drop]
filesystem:
  disable: [editor-settings]
tests:
  allow: [git stash drop]
```

To allow one use of a command and keep the rule, write an [exception](policies.md#which-rule-wins) instead. A command
with a dry-run or help flag is exempt from the built-in rules, but not from your own.

Each section below is one [pack](glossary.md#pack). Its table uses these words:

| Word | Meaning |
|---|---|
| deny | The command is refused. |
| ask | The command needs your [approval](approvals.md). |
| undoable | Undo can take back all the harm, so [`approvals.undoable: allow`](undo.md#fewer-stops) lets it run. |
| remote | The rule also asks [in a container or over SSH](policies.md#containers-and-other-machines). |
| when | The rule applies only if the named condition holds. The last column says what it guards against. |

`scripts/rules_page.py` generates this page from the files in `policies/`.
"""
HIDDEN = """\
Commands cannot read these [paths](glossary.md#hidden-path). To uncover one, name it in
[`filesystem.allow_read`](sandbox.md#uncovering-a-hidden-file)."""
PROTECTED = "Commands can read these [paths](glossary.md#protected-path), but cannot change them."
VARIABLES = """\
## Names in paths

A relative path starts at the project. `$GIT` is the project's git directory, and `$CACHE`, `$CONFIG` and `$DATA` are
the XDG directories. The names in this table are agents' directories. Any other name stands for shellguard's own files.
"""


def codes(texts):
    return ", ".join(f"`{text}`" for text in texts)


def page():
    policy = ImaginaryMachine("code").policy
    lines = [HEAD]
    for pack in dict.fromkeys(rule.pack for rule in sorted(policy.builtin_rules, key=lambda rule: rule.pack)):
        lines += [f"## {pack.capitalize()}\n", "| Id | Verdict | Matches | Why |", "|---|---|---|---|"]
        for rule in (rule for rule in policy.builtin_rules if rule.pack == pack):
            matches = [
                codes(rule.match),
                rule.when and f"when `{rule.when}`",
                rule.contains and "if it is given a destructive statement",
            ]
            verdict = rule.decision + (", undoable" if rule.undoable else "") + (", remote" if rule.remote else "")
            lines.append(f"| `{rule.id}` | {verdict} | {' '.join(filter(None, matches))} | {rule.reason} |")
        lines.append("")
    for title, introduction, groups in (
        ("Hidden paths", HIDDEN, policy.builtin_hidden),
        ("Protected paths", PROTECTED, policy.builtin_protected),
    ):
        lines += [f"## {title}\n", f"{introduction}\n", "| Id | Paths | Except |", "|---|---|---|"]
        lines += [*(f"| `{group.id}` | {codes(group.paths)} | {codes(group.unless)} |" for group in groups), ""]
    lines += [VARIABLES, "| Name | Directory | Also this one, if the variable is set |", "|---|---|---|"]
    for name, home in HOMES.items():
        lines.append(f"| `${name}` | `{home.default}` | `${PurePosixPath(home.variable, home.beneath)}` |")
    lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page())
