"""A helper process: applies the Landlock rules in a descriptor, drops every capability, and becomes a program."""

import ctypes
import os
import struct
import sys

from shellguard.protocol import wire
from shellguard.protocol.spawning import LandlockRules
from shellguard.system import linux


def main() -> None:
    with open(int(sys.argv[1]), "rb") as file:
        rules = wire.decode(file.read(), LandlockRules)
    abi = linux.landlock_abi()
    handled = (1 << 15) - 1  # every right of version 3
    scopes = linux.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET | linux.LANDLOCK_SCOPE_SIGNAL if abi >= 6 else 0
    attributes = struct.pack("QQQ", handled, 0 if rules.ports is None else linux.LANDLOCK_NET_CONNECT_TCP, scopes)
    ruleset = linux.syscall(linux.SYS_LANDLOCK_CREATE_RULESET, attributes, len(attributes), 0)
    reading = linux.LANDLOCK_FS_EXECUTE | linux.LANDLOCK_FS_READ_FILE | linux.LANDLOCK_FS_READ_DIR
    of_files = reading & ~linux.LANDLOCK_FS_READ_DIR | linux.LANDLOCK_FS_WRITE_FILE | linux.LANDLOCK_FS_TRUNCATE
    rights = {"list": linux.LANDLOCK_FS_READ_DIR, "read": reading, "write": handled & ~linux.LANDLOCK_FS_MAKE_DEVICES}
    for each in rules.paths:
        try:
            descriptor = os.open(each.path, linux.O_PATH | os.O_NOFOLLOW)
        except OSError:
            continue  # what is not there is not granted
        if granted := rights[each.access] & (handled if os.path.isdir(descriptor) else of_files):
            rule = struct.pack("=Qi", granted, descriptor)
            linux.syscall(linux.SYS_LANDLOCK_ADD_RULE, ruleset, linux.LANDLOCK_RULE_PATH_BENEATH, rule, 0)
        os.close(descriptor)
    for port in rules.ports or ():
        rule = struct.pack("QQ", linux.LANDLOCK_NET_CONNECT_TCP, port)
        linux.syscall(linux.SYS_LANDLOCK_ADD_RULE, ruleset, linux.LANDLOCK_RULE_NET_PORT, rule, 0)
    linux.prctl(linux.PR_SET_NO_NEW_PRIVS, 1)
    linux.checked(linux.libc.capset((ctypes.c_uint32 * 2)(linux.CAPABILITY_VERSION_3, 0), bytes(24)))
    linux.syscall(linux.SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0)
    os.execv(sys.argv[2], sys.argv[2:])
