# Fence's `code`: model providers, code hosts and registries are reachable, and nothing is pushed or published.
version: 1
extends: fence
command:
  deny:
    - id: fence-git
      match: [git checkout --, git clean, git merge, git rebase, git reset]
      spares: [git, gh, pre-commit, pre_commit, prek, lint-staged, lefthook, pip, uv, cargo, go]
      reason: The policy keeps git from discarding work, merging and rebasing.
      instead: Make a new commit, or ask the user to run it.
    - id: fence-publish
      match: [git push, cargo publish, gem push, npm publish, pnpm publish, twine upload, yarn publish]
      reason: The policy lets nothing be pushed or published.
      instead: Commit the work, and tell the user that it is ready.
    - id: fence-github
      match:
        [gh api, gh auth login, gh gist create, gh issue close, gh issue comment, gh issue create, gh pr close,
         gh pr comment, gh pr create, gh pr merge, gh pr reopen, gh pr review, gh release create, gh release delete,
         gh repo create, gh repo delete, gh repo fork, gh secret delete, gh secret set, gh variable delete,
         gh variable set, gh workflow run]
      reason: The policy lets nothing be changed on GitHub.
      instead: Write down the change, and ask the user to make it.
    - id: fence-sudo
      match: sudo
      reason: The policy lets nothing run as another user.
      instead: Ask the user to run it.
filesystem:
  allow_write:
    [~/.amp, ~/.bun, ~/.cache, ~/.cargo/.package-cache, ~/.cargo/git, ~/.cargo/registry, ~/.claude*, ~/.codex,
     ~/.config, ~/.cursor, ~/.factory, ~/.gemini, ~/.local/share, ~/.local/state, ~/.npm/_cacache, ~/.opencode, ~/.pi,
     ~/.zcompdump*]
  deny_write:
    - id: fence-key-files
      paths: ["**/.env", "**/.env.*", "**/*.key", "**/*.p12", "**/*.pem", "**/*.pfx"]
      reason: Such files hold secrets.
  deny_read:
    - id: fence-credentials
      paths:
        [~/.aws, ~/.cargo/credentials, ~/.cargo/credentials.toml, ~/.config/gcloud, ~/.config/gh, ~/.docker,
         ~/.git-credentials, ~/.gnupg, ~/.kube, ~/.netrc, ~/.pypirc, ~/.ssh/*.pem, ~/.ssh/config, ~/.ssh/id_*]
      reason: It holds credentials.
network:
  registries: configured
  allow_local_binding: true
  allow:
    ["*.amazonaws.com", ampcode.com, "*.ampcode.com", "*.anthropic.com", catwalk.charm.sh, data.charm.land,
     api.cohere.ai, "*.cursor.sh", "*.factory.ai", github.com, api.github.com, codeload.github.com,
     api.githubcopilot.com, objects.githubusercontent.com, raw.githubusercontent.com,
     release-assets.githubusercontent.com, gitlab.com, generativelanguage.googleapis.com, api.mistral.ai, models.dev,
     api.morphllm.com, api.openai.com, opencode.ai, api.opencode.ai, openrouter.ai, api.together.xyz, api.workos.com]
  deny: [169.254.169.254, instance-data.ec2.internal, metadata.google.internal, "*.sentry.io", statsig.anthropic.com]
tests:
  allow: [git checkout -b topic, git checkout main, git commit -m wip, gh pr view 1, npm install]
  deny:
    - {run: git rebase main, rule: fence-git}
    - {run: git checkout HEAD -- a, rule: fence-git}
    - {run: git push, rule: fence-publish}
    - {run: gh pr merge 1, rule: fence-github}
    - {run: sudo ls, rule: fence-sudo}
    - {run: "echo > certs/site.pem", rule: fence-key-files}
    - {run: cat ~/.ssh/config, rule: fence-credentials}
