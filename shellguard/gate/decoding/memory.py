"""Reads the arguments of a system call out of the process that made it."""

import ctypes
import errno
import os

from shellguard.system import linux

_PAGE = 4096
_CWD = linux.AT_FDCWD & 0xFFFFFFFF
_MAX_STRING = 128 * 1024


class Memory:
    """Reuses one buffer, so each thread needs its own. Every method raises OSError if the process cannot be read."""

    def __init__(self) -> None:
        self._bytes = bytearray(_PAGE)
        self._buffer = (ctypes.c_char * _PAGE).from_buffer(self._bytes)
        self._process = (0, -1)  # the last process, and its folder in /proc
        self._local = (ctypes.c_ulong * 2)(ctypes.addressof(self._buffer), _PAGE)
        self._remote = (ctypes.c_ulong * 2)()
        self._read = linux.quick_libc.process_vm_readv
        self._one, self._zero = ctypes.c_ulong(1), ctypes.c_ulong(0)

    def read(self, pid: int, address: int, size: int) -> bytes:
        remote = self._remote
        remote[0], remote[1] = address, size
        count = self._read(pid, self._local, self._one, remote, self._one, self._zero)
        if count > 0:
            return bytes(self._bytes[:count])
        if (error := ctypes.get_errno()) not in (errno.EPERM, errno.ENOSYS):
            raise OSError(error, os.strerror(error))
        # Docker's default filter refuses that call before version 23, but not this slower way.
        with open(f"/proc/{pid}/mem", "rb", buffering=0) as file:
            if address >= 1 << 63 or not (data := os.pread(file.fileno(), size, address)):
                raise OSError(errno.EFAULT, os.strerror(errno.EFAULT))
        return data

    def string(self, pid: int, address: int) -> str:
        remote = self._remote
        remote[0], remote[1] = address, min(256, _PAGE - address % _PAGE)
        count = self._read(pid, self._local, self._one, remote, self._one, self._zero)
        if count > 0 and (length := self._bytes.find(0, 0, count)) >= 0:  # nearly every string is this short
            return self._bytes[:length].decode("utf-8", "surrogateescape")
        data = b""
        while len(data) < _MAX_STRING:
            start = address + len(data)
            text, end, _ = self.read(pid, start, _PAGE - start % _PAGE).partition(b"\0")
            data += text
            if end:
                break
        return data.decode("utf-8", "surrogateescape")

    def folder(self, pid: int, descriptor: int) -> str:
        """`folder_of`, but quicker when one process makes call after call."""
        descriptor &= 0xFFFFFFFF
        if self._process[0] == pid:
            try:
                return os.readlink("cwd" if descriptor == _CWD else f"fd/{descriptor}", dir_fd=self._process[1])
            except OSError:
                pass  # the id may be another process's by now
        self.close()
        self._process = pid, os.open(f"/proc/{pid}", os.O_RDONLY)
        return folder_of(pid, descriptor)

    def close(self) -> None:
        if self._process[0]:
            os.close(self._process[1])
        self._process = 0, -1

    def _pointers(self, pid: int, address: int) -> list[int]:
        """A list that ends in a null pointer."""
        found: list[int] = []
        while address:
            data = self.read(pid, address, max(8, min(512, _PAGE - address % _PAGE) & ~7))
            pointers = memoryview(data).cast("Q").tolist()
            if 0 in pointers:
                return found + pointers[: pointers.index(0)]
            found += pointers
            address += len(data)
        return found

    def strings(self, pid: int, address: int) -> list[str]:
        """A list such as argv."""
        return [self.string(pid, pointer) for pointer in self._pointers(pid, address)]

    def variables(self, pid: int, address: int, wanted: tuple[bytes, ...]) -> dict[str, str]:
        """Those of an environment that begin with a `NAME=` in `wanted`. It lies in few pages, so each is read once."""
        pages: dict[int, bytes] = {}
        variables = {}
        last_whole = _PAGE - max(map(len, wanted))
        for pointer in self._pointers(pid, address):
            offset = pointer % _PAGE
            page = pointer - offset
            if page not in pages:
                pages[page] = self.read(pid, page, _PAGE)
            if offset > last_whole or pages[page].startswith(wanted, offset):
                name, _, value = self.string(pid, pointer).partition("=")
                if os.fsencode(name + "=") in wanted:
                    variables[name] = value
        return variables


def link_to(pid: int, descriptor: int) -> str:
    descriptor &= 0xFFFFFFFF
    return f"/proc/{pid}/cwd" if descriptor == _CWD else f"/proc/{pid}/fd/{descriptor}"


def folder_of(pid: int, descriptor: int) -> str:
    """The path of a folder argument, or of the working directory for AT_FDCWD, as the process sees it."""
    try:
        return os.readlink(link_to(pid, descriptor))
    except FileNotFoundError:
        raise OSError(errno.EBADF, os.strerror(errno.EBADF)) from None
