"""A running `sentinel run`, seen only through the command line."""

import json
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from sentinel.api import client
from sentinel.config.store import Store
from tests import forks
from tests.rig.layout import HOME
from tests.rig.waiting import PATIENCE_SECONDS, wait_for

SENTINEL = Path(sys.executable).with_name("sentinel")


@contextmanager
def running_daemon(machine, folder, options, env):
    """Watches the scratch home from outside the jail, with its store in `folder`."""
    (folder / "daemon-home").mkdir(parents=True)
    env = {"HOME": folder / "daemon-home", "LANG": "C.UTF-8"} | env
    argv = [SENTINEL, "run", "--home", HOME, "--store", folder / "store", *options]
    process = subprocess.Popen(argv, env=env, stdin=subprocess.DEVNULL)
    try:
        daemon = Daemon(machine, process, folder, env)
        wait_for(lambda: process.poll() is not None or daemon.probe(), "the daemon to start")
        yield daemon
        process.terminate()
        assert process.wait(PATIENCE_SECONDS) == 0
    finally:
        process.kill()
        process.wait()


class Daemon:
    def __init__(self, machine, process, folder, env):
        self._machine = machine
        self._process = process
        self._folder = folder
        self._env = env
        self.store = folder / "store"

    def command(self, *arguments, allowed=(0,)):
        """Runs a `sentinel` command on the store, and returns its output."""
        assert self._process.poll() is None, "the daemon has exited"
        argv = [SENTINEL, *arguments, "--store", self.store]
        result = forks.run(argv, env=self._env, timeout=PATIENCE_SECONDS)
        assert result.returncode in allowed and "Traceback" not in result.stderr, result.stdout + result.stderr
        return result.stdout

    def probe(self):
        return client.probe(Store.at(self.store))

    def status(self):
        return json.loads(self.command("status", "--json", allowed=range(4)))

    def findings(self):
        """All of them, `info` included."""
        return self._list("findings", "--all")

    def sessions(self):
        return self._list("sessions")

    def calls(self):
        return self._list("calls")

    def restored(self):
        """The bytes of every generation of every file."""
        with tempfile.TemporaryDirectory(dir=self._folder) as target:
            self.command("restore", "--to", target)
            return [path.read_bytes() for path in Path(target).rglob("*") if path.is_file()]

    def settle(self):
        """Returns when everything that has happened so far is sealed and judged."""
        self._machine.flush_audit()
        self.command("scan", allowed=range(4))  # Its status speaks of findings and coverage.
        wait_for(self._caught_up, "the daemon to catch up")

    def alarms(self):
        """The warnings and criticals, once there can be no more."""
        self.settle()
        return [finding for finding in self.findings() if finding["severity"] != "info"]

    def verdicts(self):
        """The command and verdict of every shell call, sorted."""
        return sorted((call["command"], call["verdict"]) for call in self.calls() if call["command"] is not None)

    def wait_for_alarm(self, kind):
        """The first warning or critical of this kind. The daemon has to find it unprompted."""

        def raised():
            return [found for found in self.findings() if found["kind"] == kind and found["severity"] != "info"]

        return min(wait_for(raised, f"a {kind} finding"), key=lambda finding: finding["raised"])

    def wait_until_sealed(self, transcript):
        """Returns the transcript's present bytes, once the daemon has sealed them unprompted."""
        content = transcript.read_bytes()
        wait_for(lambda: self.restores(content), f"{transcript.name} to be sealed")
        return content

    def restores(self, content):
        """Whether some generation starts with `content`. The agent may have appended to it since."""
        return any(generation.startswith(content) for generation in self.restored())

    def _caught_up(self):
        live = self.probe()
        return live.lag_bytes == 0 and live.unjudged_entries == 0

    def _list(self, *arguments):
        return [json.loads(line) for line in self.command(*arguments, "--json").split("\n") if line]
