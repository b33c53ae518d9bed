"""A folder whose disk can be filled, without touching the machine's own."""

import errno
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

_SPARE_BYTES = 8 * 2**20


def _succeeds(*command: object) -> bool:
    with suppress(FileNotFoundError):
        return subprocess.run(list(map(str, command)), capture_output=True).returncode == 0
    return False


class Disk:
    """A file system in memory, where this user may mount one. Otherwise its users' files are forbidden to grow."""

    def __init__(self, *, may_mount: bool = True) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="signalbox-disk-"))
        self.is_mounted = may_mount and _succeeds(
            "mount", "-t", "tmpfs", "-o", "size=4g,mode=755", "tmpfs", self.folder
        )
        self.folder.chmod(0o755)
        self._ballast = self.folder / "ballast"

    def fill(self, user: int) -> None:
        """`user` is the id of the process that writes here, itself or through its children."""
        if not self.is_mounted:
            return _limit_files(user, 1)
        self._resize(shutil.disk_usage(self.folder).used + _SPARE_BYTES)
        with self._ballast.open("ab", buffering=0) as file:
            try:
                for _ in range(8 * _SPARE_BYTES // 4096):
                    file.write(bytes(4096))
            except OSError as error:
                if error.errno == errno.ENOSPC:
                    return None
                raise
        sys.exit(f"{self.folder} did not fill up.")

    def make_room(self, user: int) -> None:
        if not self.is_mounted:
            return _limit_files(user, None)
        self._ballast.unlink()
        return self._resize("4g")

    def _resize(self, size: object) -> None:
        subprocess.run(["mount", "-o", f"remount,size={size}", self.folder], check=True)

    def __enter__(self) -> "Disk":
        return self

    def __exit__(self, *_: object) -> None:
        if self.is_mounted:
            subprocess.run(["umount", "--lazy", self.folder], check=True)
        shutil.rmtree(self.folder)


def _limit_files(pid: int, size: int | None) -> None:
    """The parent comes first, so that any child that it starts meanwhile inherits the limit."""
    soft = resource.getrlimit(resource.RLIMIT_FSIZE)[0] if size is None else size
    limit = f"--fsize={'unlimited' if soft == resource.RLIM_INFINITY else soft}:"
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        # As the process's own user, which needs no privilege.
        ids = (process.uids().real, process.gids().real) if os.geteuid() == 0 else (None, None)
        subprocess.run(["prlimit", f"--pid={pid}", limit], user=ids[0], group=ids[1], capture_output=True)
        for child in process.children():
            _limit_files(child.pid, size)
