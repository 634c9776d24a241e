"""What an untrusted or broken policy file can do."""

import json


def verdict(world, text):
    return json.loads(world.cli("check", "--json", text).stdout)["verdict"]


def test_an_untrusted_project_only_tightens(world):
    world.policy("command: {deny: [git push], default: allow}\nnetwork: {allow_local_binding: true}")
    world.write("base.yaml", "command: {allow: [sudo ls]}")
    world.write(
        ".shellguard.yml",
        "extends: ./base.yaml\ncommand: {deny: [make], ask: [git push origin a], use_defaults: false}\nnetwork: {allow_local_binding: false}",
    )
    texts = ["make", "sudo ls", "git push origin a"]
    assert [verdict(world, text) for text in texts] == ["deny", "deny", "deny"]
    assert "command.use_defaults" in world.cli("check", "ls").stderr
    world.cli("policy", "trust", check=True)
    assert [verdict(world, text) for text in texts] == ["deny", "allow", "ask"]
    assert json.loads(world.cli("policy", "show", "--json").stdout)["network"]["allow_local_binding"] is False
    world.write("base.yaml", "command: {allow: [sudo id]}")
    assert verdict(world, "sudo id") == "deny"


def test_an_untrusted_ask_does_not_soften_a_default_of_deny(world):
    world.policy("command: {default: deny}\nnetwork: {default: deny}")
    world.write(".shellguard.yaml", "command: {ask: [make], default: ask}\nnetwork: {ask: [a.test], default: ask}")
    assert [world.cli("check", *words).returncode for words in (["make"], ["--host", "a.test"])] == [1, 1]


def test_a_broken_policy_stops_everything(world):
    world.write(".shellguard.yaml", "command: {dney: [a]}")
    results = [world.cli("check", "ls"), world.cli("test"), world.sh("touch ran")]
    assert [result.returncode for result in results] == [2, 2, 125]
    assert all(".shellguard.yaml:1" in result.stderr and "Traceback" not in result.stderr for result in results)
    assert not world.path("ran").exists()
