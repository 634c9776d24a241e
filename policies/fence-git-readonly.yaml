# Fence's `git-readonly`: files may be edited, but the repository stays as it is, and no host is reachable.
version: 1
extends: fence
command:
  deny:
    - id: fence-git-readonly
      match: [git checkout --, git clean, git merge, git push, git rebase, git reset]
      reason: The policy lets git only read.
      instead: Edit the files, and ask the user to run it.
filesystem:
  deny_write:
    - {id: fence-repository, paths: [.git], reason: The policy lets git only read.}
tests:
  allow: [git log, echo a > notes.txt]
  deny:
    - {run: git push, rule: fence-git-readonly}
    - {run: "echo > .git/HEAD", rule: fence-repository}
