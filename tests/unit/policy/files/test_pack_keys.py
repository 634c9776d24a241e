"""A built-in group of paths gets its behaviour from keys that only a pack can give, and none from its id."""

import pytest

from shellguard.policy.model import PolicyError
from shellguard.policy.testing import PROJECT

KEYS = {
    "lifted_by": "sandbox.docker",
    "only_files": "a",
    "exempt": "[tracked]",
    "git_actions": "[mkdir]",
    "git_names": "[a]",
    "git_checks_out": "[a]",
    "git_sets_keys": "true",
}


@pytest.mark.parametrize("key", KEYS)
def test_a_users_file_cannot_give_one(machine, key):
    with pytest.raises(PolicyError, match=key):
        machine(f"filesystem: {{deny_read: [{{paths: [a], {key}: {KEYS[key]}}}]}}")


def test_a_users_group_gets_nothing_from_a_built_in_id(machine):
    path_policy = machine(
        """filesystem:
  allow_git_config: true
  deny_read: [{id: dotenv, paths: [notes.txt]}]
  deny_write: [{id: git-config, paths: [mine.cfg]}]"""
    ).judge.path_policy
    path_policy.authorship.note(PROJECT + "/notes.txt")
    assert path_policy.hiding(PROJECT + "/notes.txt")
    assert path_policy.protecting(PROJECT + "/mine.cfg")
    assert not path_policy.protecting(PROJECT + "/.git/config")
