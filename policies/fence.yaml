# What every Fence file starts from: an unlisted host is refused, and so are the commands that Fence refuses.
version: 1
extends: code
command:
  deny:
    - id: fence-defaults   # goes with the built-in rules when use_defaults is false
      match:
        [chroot, dd if=, docker run --privileged, "docker run -v /:/*", fdisk, halt, init 0, init 6, insmod, kexec,
         mkfs, mkfs.*, modprobe, nsenter, parted, poweroff, reboot, rmmod, shutdown, systemctl halt,
         systemctl poweroff, systemctl reboot, unshare]
      reason: Fence's default list denies this command.
      instead: Ask the user to run it.
filesystem:
  # Fence's files often make ~/.config and the agents' folders writable, because the agent itself runs inside.
  deny_write:
    - id: user-settings
      paths:
        [$CONFIG/fence, $CONFIG/git, $CONFIG/opencode, ~/.claude/agents, ~/.claude/commands, ~/.claude/hooks,
         ~/.claude/plugins, ~/.claude/settings.json, ~/.claude/settings.local.json, ~/.claude*/settings.json,
         ~/.codex/config.toml, ~/.codex/hooks.json, ~/.codex/rules, ~/.cursor/hooks.json, ~/.cursor/mcp.json,
         ~/.gemini/extensions, ~/.gemini/settings.json, ~/.opencode/plugin, ~/.opencode/plugins]
      reason: It decides what runs later, or how that is guarded.
      instead: Show the user the change.
network:
  default: deny
  registries: none
tests:
  allow: [git push, make test]
  deny:
    - {run: unshare -r id, rule: fence-defaults}
    - {run: dd of=b if=a, rule: fence-defaults}
    - {run: "echo > ~/.config/fence/fence.jsonc", rule: user-settings}
