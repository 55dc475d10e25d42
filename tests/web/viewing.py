"""Runs the real `sentinel view`, and asks it for pages without a browser."""

import subprocess
import threading
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

from tests.rig.waiting import PATIENCE_SECONDS


@contextmanager
def running(sentinel, name, *arguments, env=None):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(sentinel.command(name, *arguments), env=sentinel.env | (env or {}), **pipes) as process:
        # So that a line which never comes fails the test, and does not hang it.
        (deadline := threading.Timer(10 * PATIENCE_SECONDS, process.kill)).start()
        try:
            yield process
        finally:
            deadline.cancel()
            process.terminate()


@contextmanager
def viewer(sentinel, *arguments, env=None):
    """Yields the process, with the `url` that it printed. Only with an `env` does it open a browser."""
    with running(sentinel, "view", *arguments, *([] if env else ["--no-browser"]), env=env) as process:
        process.url = process.stdout.readline().strip()
        assert process.url.startswith("http://127.0.0.1:"), process.stderr.read()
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
