"""The audit trail over OTLP, against a receiver in the world's own network namespace."""

import json
from datetime import datetime
from pathlib import Path

import pytest
from collectors import Collector, install_extra
from tls import Authority
from world import ORDINARY, Installation, World, processes_with, wait_for

pytestmark = pytest.mark.linux

SECRET = "dummy-ingest-9f2c"


@pytest.fixture(scope="module")
def installation():
    """With the extra."""
    with Installation() as installed:
        install_extra(installed)
        yield installed


@pytest.fixture
def collector(world):
    """It is in the policy, and not yet started."""
    made = Collector(world)
    world.policy(f"audit: {{otlp_endpoint: '{made.url}'}}\ncommand: {{deny: [date]}}")
    return made


def delivery(world):
    (only,) = json.loads(world.cli("status", "--json", check=True).stdout)["otlp"]
    return only


def counts(world):
    found = delivery(world)
    return found["sent"], found["waiting"], found["dropped"]


def hook_call(world, text):
    call = {"cwd": str(world.project), "session_id": "s", "tool_name": "Bash", "tool_input": {"command": text}}
    return json.dumps(call)


def test_a_sessions_records_arrive_under_the_conventions_names(world, collector):
    collector.start()
    world.env["OTEL_RESOURCE_ATTRIBUTES"] = "team=payments,service.name=other"
    world.sh("touch $'a\\xff'; /bin/true --token hunter2; exit 3")
    world.sh("date")
    records, local = collector.wait_for_trail(), world.log()
    assert [each["name"] for each in records] == [f"shellguard.{each['event']}" for each in local]
    assert [each["time"] // 10**6 for each in records] == [
        round(datetime.fromisoformat(each["time"]).timestamp() * 1000) for each in local
    ]
    refused = collector.records("command")[1]
    assert (refused["severity"], refused["body"]) == ("SEVERITY_NUMBER_WARN", "deny command: date")
    expected = {
        "session.id": local[0]["session"],
        "process.command_line": "date",
        "process.working_directory": str(world.project),
        "security_rule.name": "date",
        "shellguard.verdict": "deny",
    }
    assert refused["attributes"].items() >= expected.items()
    assert refused["resource"].items() >= {"service.name": "shellguard", "team": "payments"}.items()
    assert collector.records("file")[0]["attributes"]["file.path"] == f"{world.project}/a\\xff"
    assert collector.records("exec")[1]["attributes"]["process.command_args"] == ["/bin/true", "--token", "[redacted]"]
    assert [each["attributes"]["process.exit.code"] for each in collector.records("exit")] == [3, 126]
    assert len({each["attributes"]["log.record.uid"] for each in records}) == len(local)
    assert {each["path"] for each in collector.requests()} == {"/v1/logs"}
    assert f"{len(local)} records sent, 0 waiting, 0 dropped\n" in world.cli("status", "--flush", check=True).stdout


def test_run_and_hooks_finish_while_the_collector_holds_a_request(world, collector):
    collector.start().answer("hold")
    world.env["OTEL_EXPORTER_OTLP_TIMEOUT"] = "60000"
    assert world.cli("run", "-c", "echo one").stdout == "one\n"
    wait_for((collector.folder / "held").exists)
    assert "deny" in world.cli("hook", "claude", input=hook_call(world, "date -u")).stdout
    assert world.out("echo two") == "two\n"
    world.cli("setup", "claude", check=True)
    warm_hook = Path(world.shim).with_name("shellguard-hook")
    assert "deny" in world.run(warm_hook, "claude", input=hook_call(world, "date -R")).stdout
    world.cli("run", "--review", "-c", "echo three", check=True)
    world.cli("stop", check=True)
    held = delivery(world)
    assert (held["sent"], held["waiting"], held["problem"]) == (0, len(world.log()), None)
    assert len(processes_with(held["path"])) == 1
    collector.answer("")
    collector.wait_for_trail()
    assert collector.commands() == ["echo one", "date -u", "echo two", "date -R", "echo three"]


def test_records_wait_for_a_collector_that_is_down_and_outlast_their_sender(world, collector):
    world.env["OTEL_EXPORTER_OTLP_TIMEOUT"] = "1000"
    result = world.cli("run", "-c", "echo one")
    assert (result.returncode, result.stdout, result.stderr) == (0, "one\n", "")
    assert wait_for(lambda: delivery(world)["problem"]) == "the collector cannot be reached"
    assert counts(world) == (0, 2, 0)
    (sender,) = processes_with(delivery(world)["path"])
    world.run("kill", "-9", sender, check=True)
    collector.answer("503")
    collector.start()
    world.cli("run", "-c", "echo two", check=True)
    wait_for(lambda: "503" in delivery(world)["problem"])
    collector.answer("")
    world.cli("status", "--flush", check=True)
    assert (collector.commands(), counts(world)) == (["echo one", "echo two"], (4, 0, 0))
    assert delivery(world)["problem"] is None


def test_what_the_collector_rejects_is_counted_and_stays_in_the_trail(world, collector):
    collector.start().answer("400")
    world.cli("hook", "claude", input=hook_call(world, "date -u"))
    wait_for(lambda: counts(world) == (0, 0, 1))
    collector.answer("partial")
    world.cli("hook", "claude", input=hook_call(world, "date -R"))
    wait_for(lambda: counts(world) == (0, 0, 2))
    collector.answer("302")
    world.cli("hook", "claude", input=hook_call(world, "date -I"))
    assert "302" in wait_for(lambda: delivery(world)["problem"])
    assert (counts(world), len(world.log())) == ((0, 1, 2), 3)


def test_the_standard_variables_count_and_their_secret_stays_out_of_reach(world):
    authority = Authority(world)
    collector = Collector(world).start(authority.issue("localhost"))
    world.policy("audit: {otlp_endpoint: 'https://localhost:4318/team/'}\nenv: {passthrough_all: true}")
    world.env |= {
        "OTEL_EXPORTER_OTLP_HEADERS": "x-key=for-traces",
        "OTEL_EXPORTER_OTLP_LOGS_HEADERS": f"x-key={SECRET},host=other.test",
        "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip",
        "OTEL_EXPORTER_OTLP_CERTIFICATE": str(authority.file),
    }
    seen = world.out("env")
    assert "hidden inside a sandbox" in world.sh("shellguard status --flush").stderr
    assert ("OTEL_EXPORTER_OTLP_COMPRESSION" in seen, "x-key" in seen) == (True, False)
    collector.wait_for_trail()
    request = collector.requests()[0]
    assert request["path"] == "/team/v1/logs"
    assert request["headers"].items() >= {"x-key": SECRET, "content-encoding": "gzip", "host": "localhost:4318"}.items()
    assert world.run("grep", "-r", SECRET, world.path("~/.local/state")).stdout == ""


def test_an_unknown_authority_gets_nothing(world):
    collector = Collector(world).start(Authority(world).issue("localhost"))
    world.policy("audit: {otlp_endpoint: 'https://localhost:4318'}")
    world.out("true", env={"OTEL_EXPORTER_OTLP_TIMEOUT": "1000"})
    assert wait_for(lambda: delivery(world)["problem"]).startswith("TLS failed")
    assert (collector.requests(), counts(world)) == ([], (0, 2, 0))


def test_a_header_that_cannot_be_sent_is_not_quoted(world, collector):
    world.out("true", env={"OTEL_EXPORTER_OTLP_HEADERS": f"x-key={SECRET}%0Aa,{SECRET}"})
    assert "InvalidHeader" in wait_for(lambda: delivery(world)["problem"])
    assert world.run("grep", "-r", SECRET, world.path("~/.local/state")).stdout == ""


def test_only_the_policy_says_whether_and_where(world):
    named, other = Collector(world).start(), Collector(world, 4319).start()
    for name in ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT", "http_proxy", "ALL_PROXY"):
        world.env[name] = other.url
    world.env |= {"OTEL_SDK_DISABLED": "true", "OTEL_LOGS_EXPORTER": "none", "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}
    world.out("echo before")
    world.policy(f"audit: {{otlp_endpoint: '{named.url}/v1/logs'}}")
    world.out("echo during")
    world.policy("version: 1")
    world.out("echo after")
    wait_for(lambda: json.loads(world.cli("status", "--json").stdout)["otlp"] == [])
    assert (named.commands(), named.requests()[0]["path"], other.requests()) == (["echo during"], "/v1/logs", [])


def test_without_the_extra_commands_run_and_status_and_doctor_say_so():
    with Installation() as bare, World(bare, ORDINARY) as world:
        world.policy("audit: {otlp_endpoint: 'http://localhost:4318'}")
        result = world.sh("echo one")
        assert (result.stdout, result.stderr) == ("one\n", "")
        status = world.cli("status", "--flush")
        assert (status.returncode, "2 waiting" in status.stdout, "shellguard[otlp]" in status.stdout) == (1, True, True)
        assert world.cli("status", "--flush", env={"SHELLGUARD_POLICY": "code"}).returncode == 1
        checks = {each["name"]: each for each in json.loads(world.cli("doctor", "--json").stdout)["checks"]}
        assert (checks["opentelemetry"]["state"], checks["log"]["state"]) == ("warning", "ok")
        assert "shellguard[otlp]" in checks["opentelemetry"]["detail"]
