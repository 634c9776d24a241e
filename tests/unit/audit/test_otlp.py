"""The outbox, the attributes and the settings of the export over OTLP."""

import json
import os
import threading

import pytest

from shellguard.audit import events
from shellguard.audit.otlp import sender, starting
from shellguard.audit.otlp.collector import timeout_seconds
from shellguard.audit.otlp.conventions import LogEvent
from shellguard.audit.otlp.failures import UnavailableError
from shellguard.audit.otlp.outbox import Outbox
from shellguard.audit.otlp.sink import OtlpSink
from shellguard.audit.sinks import Source, as_lines
from shellguard.policy.files.values import reader_of
from shellguard.protocol import folders
from shellguard.system import bootstrap

SOURCE = Source(session="s", project="/p")
DETAIL = as_lines(SOURCE, [events.FileEvent(action="write", path="/p/a", verdict="allow")])
EXIT = as_lines(SOURCE, [events.ExitEvent(status=0)])


@pytest.fixture
def outbox(tmp_path):
    return Outbox(str(tmp_path / "outbox"), "http://collector.test")


def drain(outbox):
    lines = []
    while batch := outbox.next_batch():
        lines += batch.lines.values()
        outbox.settle(batch, rejected=0)
    return lines


def test_a_full_outbox_drops_details_first_and_counts_all(tmp_path):
    outbox = Outbox(str(tmp_path), "http://collector.test", max_size=20_000)
    for _ in range(1000):
        outbox.add(DETAIL + EXIT)
    assert os.path.getsize(tmp_path / "queue.jsonl") < 20_000 + len(EXIT)
    assert outbox.waiting() + outbox.overflow() == 2000
    lines = drain(outbox)
    assert lines.count(EXIT) > 2 * lines.count(DETAIL) > 0
    outbox.add(DETAIL)
    assert drain(outbox) == [DETAIL]


def test_a_batch_is_bounded_and_keeps_its_ids_until_it_is_settled(outbox):
    outbox.add(EXIT * 10_000)
    first = outbox.next_batch()
    assert (len(first.lines) < 5000, outbox.next_batch()) == (True, first)
    outbox.settle(first, rejected=0)
    assert outbox.waiting() == 10_000 - len(first.lines)
    assert not first.lines.keys() & outbox.next_batch().lines.keys()


def test_nothing_is_lost_or_doubled_among_writers_and_a_sender(outbox):
    def write(name):
        for number in range(300):
            outbox.add(b"%d-%d\n" % (name, number))

    writers = [threading.Thread(target=write, args=[name]) for name in range(4)]
    for writer in writers:
        writer.start()
    lines = []
    while any(writer.is_alive() for writer in writers):
        lines += drain(outbox)
    lines += drain(outbox)
    assert (len(lines), len(set(lines)), outbox.progress().sent) == (1200, 1200, 1200)


def test_half_a_line_and_damaged_progress_stop_nothing(outbox):
    outbox.add(EXIT + EXIT[:20])
    with open(outbox.folder + "/progress.json", "w") as file:
        file.write("{")
    assert (drain(outbox), outbox.waiting()) == ([EXIT], 0)


def test_a_sender_ends_when_idle_and_gives_up_on_a_collector_that_stays_down(outbox, monkeypatch):
    def fail(batch):
        raise UnavailableError("down")

    monkeypatch.setattr(sender, "_IDLE_SECONDS", -1)
    monkeypatch.setattr(sender, "_GIVE_UP_SECONDS", -1)
    outbox.add(EXIT)
    sender._serve(outbox, folders.lock(outbox.folder), lambda batch: 0)
    assert (outbox.progress().sent, folders.is_held(outbox.folder)) == (1, False)
    outbox.add(EXIT)
    lock = folders.lock(outbox.folder)
    with pytest.raises(UnavailableError):
        sender._serve(outbox, lock, fail)
    os.close(lock)
    assert outbox.waiting() == 1


def test_a_running_command_keeps_its_endpoint(tmp_path, monkeypatch):
    monkeypatch.setattr(starting, "start_sender", lambda outbox, environ: None)
    environ, sink = {"XDG_STATE_HOME": str(tmp_path)}, OtlpSink()
    sink.send_to("http://first.test", environ, command="c1")
    sink.send_to("http://second.test", environ)
    for command in ("c1", "c1", "c2"):
        sink.write(Source(session="s", project="/p", command=command), [events.ExitEvent(status=0)])
    waiting = {each.endpoint: each.waiting() for each in Outbox.existing(environ)}
    assert waiting == {"http://first.test": 2, "http://second.test": 1}


@pytest.mark.parametrize(
    ("event", "body", "attributes"),
    [
        (events.DnsEvent(host="a.test", verdict="deny", rule="r"), "deny dns: a.test", {"dns.question.name": "a.test", "security_rule.name": "r"}),
        (
            events.ConnectEvent(host="a.test", port=443, method="GET", path="/v1", verdict="allow", rule=None),
            "allow connect: GET a.test 443 /v1",
            {"server.address": "a.test", "server.port": 443, "http.request.method": "GET", "url.path": "/v1"},
        ),
        (events.ConnectEvent(path="/run/s", verdict="deny", rule=None), "deny connect: /run/s", {"shellguard.path": "/run/s"}),
        (
            events.ExecEvent(path="/bin/ls", argv=["ls", "\ud800"], verdict="allow", rule=None),
            "allow exec: ls '\\ud800'",
            {"process.executable.path": "/bin/ls", "process.command_args": ["ls", "\\ud800"]},
        ),
    ],
)  # fmt: skip
def test_attributes(event, body, attributes):
    mapped = LogEvent.of(as_lines(SOURCE, [event]))
    common = {"session.id": "s", "shellguard.project": "/p", "shellguard.version": 1}
    assert (mapped.body, mapped.attributes) == (body, {**common, "shellguard.verdict": event.verdict, **attributes})


@pytest.mark.parametrize("line", [b"\0\0", b"[]", b"3", b"{}", json.dumps({"event": "exit", "time": "soon"}).encode()])
def test_a_damaged_line_is_no_event(line):
    assert LogEvent.of(line) is None


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("", 10), ("nan", 10), ("-1", 10), ("2500", 2.5), ("5", 5), ("0.001", 1), ("0", 60), ("inf", 60)],
)
def test_the_timeout(text, seconds):
    assert timeout_seconds(text) == seconds


@pytest.mark.parametrize("text", ["", "http://localhost:4318", "https://[::1]/otlp/v1/logs"])
def test_an_endpoint(text):
    assert reader_of("audit.otlp_endpoint")(text) == text


@pytest.mark.parametrize(
    "text",
    ["localhost:4318", "grpc://a.test", "http://", "http://a.test:x", "http://[", "http://a b", "http://u:p@a.test", "http://a.test?key=1"],
)  # fmt: skip
def test_what_is_no_endpoint(text):
    with pytest.raises(ValueError, match=r"^write "):
        reader_of("audit.otlp_endpoint")(text)


def test_a_projects_module_does_not_pass_for_the_extra(tmp_path, monkeypatch):
    (tmp_path / "only_in_project").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(bootstrap, "OTLP_LIBRARIES", ("only_in_project",))
    assert str(tmp_path) not in bootstrap.libraries()
