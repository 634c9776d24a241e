"""Runs a command under the gate's filter with a listener that reads nothing and allows every call.

It shows what the kernel and the processor charge for asking at all.
"""

import fcntl
import os
import select
import socket
import struct
import sys
from contextlib import suppress

sys.path.insert(0, sys.argv.pop(1))

from shellguard.sandbox.seccomp import filters
from shellguard.system import linux

program = filters(has_mounts=True, sees_reads=False, only_tcp=False).gate
ours, theirs = socket.socketpair()
if os.fork() == 0:
    linux.prctl(linux.PR_SET_NO_NEW_PRIVS, 1)
    socket.send_fds(theirs, [b"!"], [linux.install_filter(program, linux.SECCOMP_FILTER_FLAG_NEW_LISTENER)])
    os.execvp(sys.argv[1], sys.argv[1:])
(listener,) = socket.recv_fds(ours, 1, 1)[1]
with suppress(OSError):
    fcntl.ioctl(listener, linux.SECCOMP_IOCTL_NOTIF_SET_FLAGS, linux.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
blank, carry_on = bytes(struct.calcsize(linux.SECCOMP_NOTIF)), struct.pack(linux.SECCOMP_NOTIF_RESP, 0, 0, 0, 1)[8:]
poller = select.poll()
poller.register(listener, select.POLLIN)
while poller.poll()[0][1] == select.POLLIN:
    call = fcntl.ioctl(listener, linux.SECCOMP_IOCTL_NOTIF_RECV, blank)
    fcntl.ioctl(listener, linux.SECCOMP_IOCTL_NOTIF_SEND, call[:8] + carry_on)
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
