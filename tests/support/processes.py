"""Real `signalbox` processes, sharing the test run's database unless told otherwise."""

import io
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
from django.conf import settings
from django.core.management import call_command
from django.db import connection

from tests.support.host import http
from tests.support.world import eventually

ROOT = Path(__file__).resolve().parents[2]
SIGNALBOX = str(Path(sys.executable).with_name("signalbox"))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def environment(**changes):
    variables = os.environ | {"PYTHONPATH": str(ROOT), "SIGNALBOX_URL": settings.SIGNALBOX_URL}
    # Without cached bytecode, each process would compile the project again.
    variables |= dict.fromkeys(("DJANGO_SETTINGS_MODULE", "PYTHONDONTWRITEBYTECODE"))
    if connection.vendor == "postgresql":
        url = urlsplit(os.environ["DATABASE_URL"])
        variables["DATABASE_URL"] = url._replace(path=f"/{connection.settings_dict['NAME']}").geturl()
    return {name: str(value) for name, value in (variables | changes).items() if value is not None}


def alone(home, **changes):
    """The variables of an installation with no settings but its folder."""
    return {"SIGNALBOX_HOME": home, "SIGNALBOX_URL": None, "SIGNALBOX_APPS": None, "DATABASE_URL": None} | changes


def signalbox(*arguments, check=True, **variables):
    result = subprocess.run(
        [SIGNALBOX, *map(str, arguments)], env=environment(**variables), capture_output=True, text=True, timeout=120
    )
    assert "Traceback" not in result.stderr, result.stderr
    assert result.returncode == 0 or not check, result.stderr
    return result


def run_here(*arguments):
    """A command's output, without the cost of a process. It is for commands that a test only uses on its way."""
    call_command(*map(str, arguments), stdout=(output := io.StringIO()), stderr=io.StringIO())
    return output.getvalue()


class Process:
    def __init__(self, command, cwd=None, **variables):
        self._output = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            list(map(str, command)), env=environment(**variables), stdout=self._output, stderr=self._output, cwd=cwd
        )

    @property
    def output(self):
        return Path(self._output.name).read_text()

    def says(self, words):
        eventually(lambda: words in self.output or self.process.poll() is not None, 90)
        assert words in self.output, self.output
        return self

    def answers(self, url):
        def is_up():
            assert self.process.poll() is None, self.output
            try:
                return http.get(url).status_code < 500
            except httpx2.TransportError:
                return False

        eventually(is_up, 90)
        return self

    def stop(self):
        self.process.terminate()
        try:
            return self.process.wait(40)
        finally:
            self.process.kill()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()


def launcher(*rigging):
    """The command, with the test-side changes of `launch.py` if any are named."""
    return [sys.executable, "-m", "tests.support.launch", *rigging, "--"] if rigging else [SIGNALBOX]


class Server(Process):
    def __init__(self, *options, rigging=(), own_origin=False, **variables):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        variables |= {"SIGNALBOX_URL": self.url} if own_origin else {}
        super().__init__([*launcher(*rigging), "serve", "--port", self.port, *options], **variables)

    def ready(self):
        return self.answers(f"{self.url}/readyz")
