"""A data folder that `signalbox migrate` has set up. Migrating takes many seconds, so tests copy this one."""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
_CACHE = ROOT / ".pytest_cache" / "migrated"


def copy_to(folder):
    shutil.copytree(_migrated(), folder, dirs_exist_ok=True)
    return folder


def _migrated():
    sources = [ROOT / "constraints.txt", ROOT / "platform_core/home.py", *sorted(ROOT.glob("*/migrations/*.py"))]
    folder = _CACHE / hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]
    if not folder.exists():
        _CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=_CACHE) as scratch:
            variables = {"PATH": os.environ["PATH"], "PYTHONPATH": str(ROOT), "SIGNALBOX_HOME": f"{scratch}/home"}
            made = subprocess.run([sys.executable, ROOT / "manage.py", "migrate"], env=variables, capture_output=True)
            assert made.returncode == 0, made.stderr.decode()
            # Another worker may have finished first.
            with suppress(OSError):
                Path(scratch, "home").rename(folder)
    return folder
