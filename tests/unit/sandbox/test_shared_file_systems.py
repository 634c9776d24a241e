"""The search for hidden files knows where inotify misses changes."""

import pytest

pytestmark = pytest.mark.linux


def test_a_shared_file_system_is_not_trusted_to_report_new_files(monkeypatch, tmp_path):
    from shellguard.sandbox.search import Search
    from shellguard.system import processes

    def shortfall(kind):
        mounts = f"/dev/a / ext4 rw 0 0\nhost {tmp_path}/my\\040share {kind} rw 0 0\n".encode()
        monkeypatch.setattr(processes, "read", lambda path: mounts if path.endswith("mounts") else b"")
        search = Search([f"{tmp_path}/my share/project"], lambda name: False, is_thorough=False)
        search.close()
        return bool(search.shortfall)

    assert [shortfall(kind) for kind in ("nfs4", "9p", "fuse.sshfs", "btrfs")] == [True, True, True, False]
