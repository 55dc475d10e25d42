"""Runs the real `sentinel` on a scratch home and store, with a scratch HOME."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from sentinel.api import client
from sentinel.config.store import Store
from tests import forks
from tests.rig.waiting import PATIENCE_SECONDS, wait_for

PROGRAM = Path(sys.executable).with_name("sentinel")
# For a process whose files a test may limit in size. Python would leave cut .pyc files, which break every later import.
NO_BYTECODE = {"PYTHONDONTWRITEBYTECODE": "1"}


class Sentinel:
    def __init__(self, scratch, home):
        self.scratch, self.home, self.store = scratch, home, scratch / "store"
        self.env = {"HOME": str(scratch / "operator"), "PATH": "/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8"}
        self.launcher = []  # such as `prlimit`, with its arguments
        self._options = []
        (scratch / "operator").mkdir(exist_ok=True)

    def configure(self, settings):
        (self.scratch / "config.toml").write_text(settings)
        self._options = ["--config", self.scratch / "config.toml"]

    def command(self, name, *arguments):
        return [*map(str, [*self.launcher, PROGRAM, *name.split(), "--store", self.store, *self._options, *arguments])]

    def __call__(self, name, *arguments):
        done = forks.run(self.command(name, *arguments), env=self.env, cwd=self.scratch, timeout=PATIENCE_SECONDS)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def rows(self, name, *arguments):
        done = self(name, *arguments, "--json")
        assert done.returncode != 3, done.stderr
        return [json.loads(line) for line in done.stdout.split("\n") if line]

    def scan(self, *arguments):
        """Returns the open findings."""
        return self.rows("scan", "--home", self.home.path, *arguments)[0]["findings"]

    def findings(self, *, everything=False):
        return self.rows("findings", *["--all"] * everything)

    def status(self):
        return json.loads(self("status", "--json").stdout)

    def notes(self):
        return [note["text"] for note in self.status()["notes"]]

    def restored(self, *session):
        """Every generation's bytes, by its path below the target."""
        with tempfile.TemporaryDirectory(dir=self.scratch) as target:
            self.rows("restore", *session, "--to", target)
            files = (path for path in Path(target).rglob("*") if path.is_file())
            return {str(path.relative_to(target)): path.read_bytes() for path in files}

    @contextmanager
    def daemon(self, *arguments):
        """Yields the process once it answers. What it prints goes to `log`."""
        command = self.command("run", "--home", self.home.path, *arguments)
        options = {"cwd": self.scratch, "env": self.env | NO_BYTECODE, "stdin": subprocess.DEVNULL}
        with self.log.open("ab") as log, _running(command, stdout=log, stderr=log, **options) as process:
            wait_for(lambda: process.poll() is not None or client.probe(Store.at(self.store)), "the daemon's socket")
            assert process.poll() is None, self.log.read_text()
            yield process
        assert "Traceback" not in self.log.read_text(), self.log.read_text()

    @property
    def log(self):
        return self.scratch / "daemon.log"

    @contextmanager
    def shell(self, script):
        """A shell of the home's owner, in the home."""
        owner = self.home.owner
        who = {"user": owner, "group": owner, "extra_groups": []} if os.geteuid() == 0 else {}
        env = self.env | {"HOME": str(self.home.path)}
        with _running(["bash", "-c", script], cwd=self.home.path, env=env, stdin=subprocess.DEVNULL, **who) as process:
            yield process

    def run(self, script):
        """The same, to its end."""
        with self.shell(script) as process:
            assert process.wait(PATIENCE_SECONDS) == 0

    def wait_for_alarms(self, kind, count=1):
        def raised():
            found = [finding for finding in self.findings() if finding["kind"] == kind]
            return len(found) >= count and found

        return wait_for(raised, f"{count} of {kind}")


def stop(daemon):
    """Returns its exit status."""
    daemon.terminate()
    return daemon.wait(PATIENCE_SECONDS)


@contextmanager
def _running(command, **options):
    with subprocess.Popen(command, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):  # the test has stopped it
                os.killpg(process.pid, signal.SIGKILL)
