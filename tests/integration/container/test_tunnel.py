"""The tunnel out of a container, with both its ends here. Nothing connects but over the world's own loopback."""

import pytest

pytestmark = pytest.mark.linux

SOURCE = """
import asyncio, inspect, socket, struct, subprocess, sys, threading
sys.path.insert(0, sys.argv[1])
from shellguard.container import tunnel

def host_end(other):
    loop = asyncio.new_event_loop()
    link = loop.run_until_complete(tunnel.Tunnel.over(other.stdout, other.stdin, is_host=True))
    thread = threading.Thread(target=loop.run_until_complete, args=(link.run(lambda port: port == 7001),), daemon=True)
    thread.start()
    return thread

def other_end(source, *prefix):
    return subprocess.Popen([*prefix, sys.executable, "-c", source, "7001", "7002"], 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
"""
CLIENTS = """
import socket
def connect(port):
    return socket.create_connection(("127.0.0.1", port), 30)
stalled = connect(7001); stalled.sendall(b"500000000"); stalled.shutdown(socket.SHUT_WR)
clients = [connect(7001) for _ in range(200)]
for n, client in enumerate(clients):
    client.sendall(b"%d" % (n * 999)); client.shutdown(socket.SHUT_WR)
print([len(client.makefile("rb").read()) for client in clients] == [n * 999 for n in range(200)], connect(7002).recv(1))
"""


def run(world, source):
    result = world.run("python3", "-c", SOURCE + source, world.installation.library)
    assert result.stderr == ""
    return result.stdout


def test_half_closed_and_stalled_connections_and_a_port_that_is_not_admitted(world):
    source = f"""
def answer(client):
    with client:
        client.sendall(bytes(int(client.makefile().read())))
def serve(server):
    while True:
        threading.Thread(target=answer, args=(server.accept()[0],), daemon=True).start()
threading.excepthook = lambda _: None
for port in (7001, 7002):
    threading.Thread(target=serve, args=(socket.create_server(("127.0.0.1", port), backlog=512),), daemon=True).start()
other = other_end(inspect.getsource(tunnel), "unshare", "-rn", "sh", "-c", 'ip link set lo up; exec "$@" 2>/dev/null', "-")
assert other.stdout.read(1) == b"!"
host_end(other)
subprocess.run(["nsenter", "-t", str(other.pid), "-U", "-n", "--preserve-credentials", sys.executable, "-c", {CLIENTS!r}])
other.kill(); import os; os._exit(0)"""
    assert run(world, source) == "True b''\n"


@pytest.mark.parametrize(
    "frames", ["frame(0, b'x')", "frame(0, b'7001') + frame(1, bytes(60000)) * 2000"], ids=["garbage", "flood"]
)
def test_an_end_that_misbehaves_is_cut_off(world, frames):
    sender = f"""import os, struct, sys, time
os.close(2)
frame = lambda kind, data: struct.pack("!IBH", 2, kind, len(data)) + data
sys.stdout.buffer.write({frames}); sys.stdout.flush(); time.sleep(600)"""
    source = f"""
server = socket.create_server(("127.0.0.1", 7001))
other = other_end({sender!r})
thread = host_end(other); thread.join(30); print(thread.is_alive(), flush=True)
other.kill(); import os; os._exit(0)"""
    assert run(world, source) == "False\n"
