"""Runs the real `sentinel view`, and asks it for pages without a browser."""

import subprocess
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

from tests.rig.waiting import PATIENCE_SECONDS, wait_for


@contextmanager
def running(sentinel, name, *arguments, env=None):
    """Yields the process. `out` and `err` give its whole lines so far, from files, since a pipe could hang a test."""
    with TemporaryDirectory(prefix="sentinel-test-") as folder:
        out, err = Path(folder, "out"), Path(folder, "err")
        with out.open("wb") as stdout, err.open("wb") as stderr:
            streams = {"stdin": subprocess.DEVNULL, "stdout": stdout, "stderr": stderr}
            process = subprocess.Popen(sentinel.command(name, *arguments), env=sentinel.env | (env or {}), **streams)
        process.out, process.err = (lambda path=path: path.read_text().split("\n")[:-1] for path in (out, err))
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(PATIENCE_SECONDS)
            finally:
                process.kill()


@contextmanager
def viewer(sentinel, *arguments, env=None):
    """Yields the process, with the `url` that it printed. Only with an `env` does it open a browser."""
    with running(sentinel, "view", *arguments, *([] if env else ["--no-browser"]), env=env) as process:
        wait_for(lambda: process.out() or process.poll() is not None, "the viewer's address")
        assert process.out(), process.err()
        process.url = process.out()[0]
        yield process


def fetch(url, method="GET", **headers):
    """The response, with its `text`."""
    where = urlsplit(url)
    with closing(HTTPConnection(where.netloc, timeout=PATIENCE_SECONDS)) as connection:
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request(method, f"{where.path}?{where.query}", headers=named)
        response = connection.getresponse()
        response.text = response.read().decode()
        return response
