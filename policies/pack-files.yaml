# Deletes, judged by their target, and the project's files that later run outside the sandbox.
pack: files
command:
  deny:
    - id: delete-outside
      when: deletes-outside
      reason: It would delete or rewrite files outside the writable places.
      instead: Name paths inside the project or $TMPDIR, or ask the user to remove these.
    - id: delete-project
      when: deletes-project
      reason: It would delete or rewrite the whole project.
      instead: Name the files or folders that you mean.
    - id: delete-git
      when: deletes-history
      reason: It would destroy the project's history.
      instead: Use git's own commands, or try it on a clone in /tmp.
  ask:
    - id: empty-project
      undoable: true
      when: empties-project
      reason: It would hit everything in the project, uncommitted work included.
      instead: Name what you mean. After cd, join the commands with && so that a failed cd stops them.
filesystem:
  deny_write:
    - id: git-hooks
      paths: [$GIT/hooks, $GIT/modules/**/hooks]
      git_actions: [mkdir]
      git_names: ["*.sample"]
      reason: Git runs these later, outside the sandbox.
      instead: Put the hook in a tracked folder, and ask the user to install it.
    - id: git-config
      paths:
        [$GIT/config, $GIT/config.worktree, $GIT/commondir, $GIT/modules/**/config, $GIT/worktrees/*/config.worktree,
         .gitconfig]
      lifted_by: filesystem.allow_git_config
      git_actions: [chmod, attributes]    # how git probes the file system
      git_sets_keys: true
      reason: It can make git run a program, outside the sandbox.
      instead: Use git config, which may change the harmless keys, or git -c for one command.
    - id: shell-startup
      paths: ["**/.envrc", .bashrc, .bash_profile, .profile, .zshrc, .zprofile, .zshenv, .ripgreprc]
      git_checks_out: ["*"]
      reason: The user's shell runs it later, outside the sandbox.
      instead: Show the user the change.
    - id: editor-settings
      paths: [.vscode, .idea, .zed, .exrc, .nvim.lua, .dir-locals.el]
      git_checks_out: ["*"]
      reason: The editor runs what it names, outside the sandbox.
      instead: Show the user the change.
    - id: agent-settings
      paths:
        [.mcp.json, .claude/settings.json, .claude/settings.local.json, .claude/commands, .claude/agents, .claude/hooks,
         .codex, .gemini/settings.json, .cursor/hooks.json, .cursor/mcp.json, .opencode, opencode.json, opencode.jsonc,
         .aider.conf.yml]
      git_checks_out: ["*"]
      reason: It decides what an agent may run.
      instead: Show the user the change.
    - id: guard-files
      paths: [.shellguard.yaml, .shellguard.yml, .shellguard.json, .shellguard.jsonc, $POLICY, $STATE, $INSTALLATION]
      git_checks_out: [.shellguard*]
      reason: It belongs to shellguard.
      instead: Tell the user what you need.
tests:
  deny:
    - {run: 'rm -rf "$UNSET/"*', rule: delete-outside}
    - {run: 'for d in build ~/Music; do rm -r "$d"; done', rule: delete-outside}
    - {run: 'clean() { rm -rf "$1"; }; clean /var/tmp/x', rule: delete-outside}
    - {run: "find ~ -name '*.bak' -print0 | xargs -0 rm", rule: delete-outside}
    - {run: "find /etc -type f -exec shred {} +", rule: delete-outside}
    - {run: rsync -a --delete empty/ ~/Pictures/, rule: delete-outside}
    - {run: chown -R me ~, rule: delete-outside}
    - {run: 'rm -rf "/etc/$(hostname)"', rule: delete-outside}
    - {run: 'rm -rf "$PWD"', rule: delete-project}
    - {run: rm -rf .., cwd: src, rule: delete-project}
    - {run: rm -rf .git/objects, rule: delete-git}
    - {run: "rm -rf .[!.]*", rule: delete-git}
    - {run: cp hook.sh .git/hooks/pre-push, rule: git-hooks}
    - {run: "sed -i s/a/b/ .git/config", rule: git-config}
    - {run: "echo use flake >> api/.envrc", rule: shell-startup}
    - {run: "tee .vscode/tasks.json", rule: editor-settings}
    - {run: "mv new.json .mcp.json", rule: agent-settings}
    - {run: "rm .shellguard.yaml", rule: guard-files}
    - {run: "echo > ~/.config/shellguard/policy.yaml", rule: guard-files}
  ask:
    - {run: find . -delete, rule: empty-project}
    - {run: 'cd out; rm -rf "$PWD"/*', rule: empty-project}
    - {run: rsync -a --delete /tmp/new/ ., rule: empty-project}
  allow:
    - {run: rm -rf ./*, cwd: build}
    - mkdir -p out; cd out; rm -rf ./*
    - cd out || exit; rm -rf ./*
    - set -e; cd out; rm -rf ./*
    - rm -f .git/index.lock *.log
    - rm -rf /tmp/build-$$
    - find . -type d -name __pycache__ -exec rm -rf {} +
    - rsync -an --delete empty/ ~/Pictures/
    - chmod -R go-w dist
    - cat .git/hooks/pre-commit
    - echo note >> ~/notes.txt
