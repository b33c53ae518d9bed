"""The processes that a measurement runs: PostgreSQL, the upstream service, and Signalbox itself."""

import http.client
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
import psycopg

from benchmarks.disks import Disk

SIGNALBOX = str(Path(sys.executable).with_name("signalbox"))
ROOT = Path(__file__).resolve().parents[1]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def get(port: int, path: str, headers: dict[str, str] | None = None) -> tuple[int, bytes]:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request("GET", path, headers=headers or {})
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


class Service:
    """A process that listens on a loopback port, or on none."""

    def __init__(self, command: Sequence[object], port: int = 0, variables: dict[str, str] | None = None) -> None:
        self.port, self._command, self._variables = port, list(map(str, command)), variables
        self.log = tempfile.TemporaryFile()  # noqa: SIM115
        self.start()

    def start(self) -> None:
        self.started = time.perf_counter()
        self.process = psutil.Popen(self._command, env=self._variables, cwd=ROOT, stdout=self.log, stderr=self.log)

    def ready(self) -> "Service":
        while time.perf_counter() < self.started + 60 and self.process.poll() is None:
            with suppress(OSError):
                if get(self.port, "/readyz")[0] < 500:
                    return self
            time.sleep(0.02)
        sys.exit(f"{self._command} did not start:\n{self.output}")

    @property
    def output(self) -> str:
        return os.pread(self.log.fileno(), 10_000_000, 0).decode(errors="replace")

    @property
    def megabytes(self) -> float:
        return float(self.process.memory_info().rss / 1e6)

    def __enter__(self) -> "Service":
        return self.ready() if self.port else self

    def __exit__(self, *_: object) -> None:
        with suppress(psutil.NoSuchProcess):
            self.process.terminate()
            try:
                self.process.wait(60)
            finally:
                self.process.kill()


def module(name: str, *arguments: object) -> Service:
    port = free_port()
    return Service([sys.executable, "-m", f"benchmarks.{name}", port, *arguments], port)


def postgres_program(name: str) -> str | None:
    packaged = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), key=lambda path: float(path.parts[-3]))
    return str(packaged[-1]) if packaged else shutil.which(name)


class Postgres:
    """A cluster of its own, with the default settings, so every commit is flushed to disk.

    Given a `disk`, it keeps its tables there, and its write-ahead log elsewhere.
    """

    def __init__(self, disk: Disk | None = None) -> None:
        self.port, self._folder, self._disk = free_port(), tempfile.mkdtemp(prefix="signalbox-postgres-"), disk
        self.data = (disk.folder if disk else Path(self._folder)) / "data"
        self.url = f"postgres://postgres@127.0.0.1:{self.port}/postgres"
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None

    def _run(self, name: str, *arguments: str) -> None:
        program = postgres_program(name) or sys.exit(f"This needs PostgreSQL's {name}.")
        command = [program, "-D", str(self.data), *arguments]
        subprocess.run(command, user=self._user, cwd="/", check=True, stdout=subprocess.DEVNULL)

    def start(self) -> None:
        options = f"-p {self.port} -k {self._folder} -c listen_addresses=127.0.0.1"
        self._run("pg_ctl", "-w", "-l", f"{self._folder}/log", "-o", options, "start")
        self._pid = int((self.data / "postmaster.pid").read_text().split()[0])

    def crash(self) -> None:
        self._run("pg_ctl", "-m", "immediate", "stop")

    def fill_disk(self) -> None:
        assert self._disk is not None
        self._disk.fill(self._pid)

    def make_room(self) -> None:
        """PostgreSQL stops itself if it cannot write its log or a checkpoint. It is then started again."""
        assert self._disk is not None
        self._disk.make_room(self._pid)
        try:
            self.execute("CHECKPOINT")
        except psycopg.Error:
            with suppress(subprocess.CalledProcessError):
                self.crash()
            self.start()

    def execute(self, statement: Any) -> list[Any]:
        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def __enter__(self) -> "Postgres":
        self.data.mkdir()
        if self._user:
            shutil.chown(self._folder, self._user)
            shutil.chown(self.data, self._user)
        self._run(
            "initdb", f"--waldir={self._folder}/wal", "-A", "trust", "-U", "postgres", "-E", "UTF8", "--no-locale"
        )
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(subprocess.CalledProcessError):
            self.crash()
        shutil.rmtree(self._folder)


class Site:
    """One installation."""

    def __init__(self, folder: Path, postgres: Postgres | None = None) -> None:
        self.folder, self.postgres = folder, postgres
        self.engine = "PostgreSQL" if postgres else "SQLite"
        foreign = ("SIGNALBOX_", "DATABASE_URL", "REDIS_URL", "EMAIL_URL", "OTEL_", "DJANGO_")
        self.variables = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
        self.variables |= {"SIGNALBOX_HOME": str(folder)} | ({"DATABASE_URL": postgres.url} if postgres else {})
        self.run(SIGNALBOX, "migrate")

    def run(self, *command: object) -> str:
        done = subprocess.run(list(map(str, command)), env=self.variables, cwd=ROOT, capture_output=True, text=True)
        return done.stdout if done.returncode == 0 else sys.exit(done.stderr)

    def seed(self, upstream: Service, slug: str, **sizes: int) -> dict[str, Any]:
        """Add a tenant, and return what `benchmarks.seed` says about it."""
        return dict(
            json.loads(self.run(sys.executable, "-m", "benchmarks.seed", upstream.port, slug, json.dumps(sizes)))
        )

    def serve(self, server: str = "uvicorn", *options: str) -> Service:
        port = free_port()
        return Service([SIGNALBOX, "serve", "--port", port, "--server", server, *options], port, self.variables)

    def measured(self, *arguments: object, output: Path) -> tuple[float, float]:
        """The seconds and the peak megabytes of one `signalbox` command."""
        started = time.perf_counter()
        with output.open("wb") as file:
            command = [SIGNALBOX, *map(str, arguments)]
            process = subprocess.Popen(command, env=self.variables, stdout=file, stderr=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{command} failed.")
        return time.perf_counter() - started, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


@contextmanager
def new_site(engine: str = "sqlite", disk: Disk | None = None) -> Iterator[Site]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        yield Site(folder, stack.enter_context(Postgres(disk)) if engine == "postgres" else None)


def engines() -> list[str]:
    """Those named on the command line, or else both."""
    if not sys.argv[1:] and not postgres_program("initdb"):
        print("PostgreSQL is not installed, so only SQLite is measured.", file=sys.stderr)
        return ["sqlite"]
    return sys.argv[1:] or ["postgres", "sqlite"]


def report(measure: str, figure: str) -> None:
    print(f"{measure:<58} {figure}", flush=True)
