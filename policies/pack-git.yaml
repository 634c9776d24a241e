# Work that git would lose, here or on a remote. Repositories in /tmp are left alone, and so are the tools in `spares`,
# which run these commands properly on their own.
pack: git
command:
  ask:
    - id: git-discard
      undoable: true
      match: [git reset --hard, git checkout -f, git switch -f, git rm -f -r ., git submodule deinit -f,
              git worktree remove -f, git checkout-index -f, git read-tree --reset -u]
      unless: [git rm --cached, git checkout-index --prefix]
      when: real-repository
      spares: &tools [git, pre-commit, pre_commit, prek, lint-staged, lefthook, pip, uv, cargo, go]
      reason: It throws away uncommitted changes.
      instead: Run git stash first, or use git reset --keep.
    - id: git-checkout-paths
      undoable: true
      match: git checkout
      when: checks-out-paths
      spares: *tools
      reason: It overwrites uncommitted changes to those files.
      instead: Run git stash push -- FILES, which can be undone.
    - id: git-restore
      undoable: true
      match: git restore
      when: restores-worktree
      spares: *tools
      reason: It overwrites uncommitted changes to those files.
      instead: Run git stash push -- FILES, or git restore --staged to only unstage.
    - id: git-clean
      undoable: true
      match: git clean
      unless: git clean -i
      when: real-repository
      spares: *tools
      reason: It deletes files that git has no copy of.
      instead: List them with git clean -n, then remove those that you made.
    - id: git-stash-drop
      undoable: true
      match: [git stash clear, git stash drop]
      when: real-repository
      spares: *tools
      reason: It deletes stashed work.
      instead: Leave the stash, or use git stash pop.
    - id: git-branch-delete
      undoable: true
      match: git branch -d -f
      when: real-repository
      spares: *tools
      reason: It deletes a branch even if its commits exist nowhere else.
      instead: Use git branch -d, which refuses to lose commits.
    - id: git-history
      undoable: true
      match: [git filter-branch, git filter-repo, git reflog expire, git reflog delete, git gc --prune=now,
              git gc --prune=all, git prune, git update-ref -d]
      when: real-repository
      spares: *tools
      reason: It rewrites history or removes the means to recover it.
      instead: Try it on a clone in /tmp.
    - id: git-force-push
      match: git push --force
      when: real-remote
      reason: It can erase other people's commits on the remote.
      instead: Use git push --force-with-lease.
    - id: git-push-delete
      match: [git push --delete, git push --prune]
      when: real-remote
      reason: It deletes a branch or tag on the remote.
      instead: Ask the user to delete it.
    - id: forge-delete
      match: [gh repo delete, gh repo archive, gh release delete, gh secret delete, gh api -X DELETE]
      reason: It deletes something shared, for good.
      instead: Ask the user to delete it.
tests:
  ask:
    - {run: git restore --theirs ., rule: git-restore}
    - {run: git checkout --ours ., rule: git-checkout-paths}
    - {run: git -C src reset --ha HEAD~3, rule: git-discard}
    - {run: "git -c alias.undo='reset --hard' undo", rule: git-discard}
    - {run: git checkout HEAD -- setup.py, rule: git-checkout-paths}
    - {run: git checkout ., rule: git-checkout-paths}
    - {run: git checkout-index -a --force, rule: git-discard}
    - {run: git read-tree -u --reset HEAD, rule: git-discard}
    - {run: git restore -SW ., rule: git-restore}
    - {run: git clean -xdf, rule: git-clean}
    - {run: cd /tmp && GIT_WORK_TREE=~/project git clean -fd, rule: git-clean}
    - {run: export GIT_DIR=$PWD/.git; cd /tmp && git stash clear, rule: git-stash-drop}
    - {run: git stash drop, rule: git-stash-drop}
    - {run: git branch --delete --force topic, rule: git-branch-delete}
    - {run: git reflog expire --expire=now --all, rule: git-history}
    - {run: git push origin +main, rule: git-force-push}
    - {run: git push -uf origin main, rule: git-force-push}
    - {run: cd /tmp/clone && git push -f, rule: git-force-push}
    - {run: git push origin -d topic, rule: git-push-delete}
    - {run: gh repo delete me/site --yes, rule: forge-delete}
  allow:
    - git restore --theirs a.txt
    - git reset --soft HEAD~1
    - git checkout main
    - git checkout release/1.x
    - git checkout -b fix origin/main
    - git clean -fdn
    - git checkout-index -af --prefix=/tmp/export/
    - git branch -d topic
    - git push --force --dry-run
    - git -C /tmp/clone clean -fdx
    - cd /tmp/a && git push -f /tmp/b.git main
    - git commit -m 'git reset --hard'
