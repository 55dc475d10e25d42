"""A real daemon that faults are done to, and the checks that every recovery must pass."""

import os
import signal
import subprocess
import sys
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil

from sentinel.api import client
from sentinel.api.requests import Verify
from sentinel.api.verification import verify_store
from sentinel.config.store import Store
from sentinel.ledger.reader import Reader
from tests.needs import need_program
from tests.program import stop
from tests.rig.waiting import wait_for

HERE = Path(__file__).parent


class Patient:
    def __init__(self, sentinel):
        self.sentinel, self.home = sentinel, sentinel.home
        self.sessions = [self.home.session("ls")]
        sentinel.launcher = [sys.executable, "-P", HERE / "frail.py"]
        sentinel.configure("poll_seconds = 0.2\nrescan_seconds = 3600\n")

    @property
    def store(self):
        return Store.at(self.sentinel.store)

    def preload(self):
        need_program("cc")
        shim = self.sentinel.scratch / "shim.so"
        subprocess.run(["cc", "-shared", "-fPIC", "-o", shim, HERE / "shim.c"], check=True)
        self.sentinel.env |= {"LD_PRELOAD": str(shim), "FAULTS": str(self.sentinel.scratch)}

    def switch(self, fault, value):
        (new := self.sentinel.scratch / "switch").symlink_to(str(value))
        new.replace(new.with_name(fault))

    @contextmanager
    def running(self, *arguments):
        """Afterwards the same process must seal a new session, find a deletion and nothing else, and stop cleanly."""
        with self.sentinel.daemon(*arguments) as self.process:
            self.wait_until_well()
            yield self
            self.write()
            self.wait_until_well()
            self.sessions[0].path.unlink()
            wait_for(self.alarms, "the deletion to be found")
            assert self.alarms() == [("transcript-deleted", self.sessions[0].id)]
            assert stop(self.process) == 0
            verified = verify_store(self.store, Verify(deep=True))
            assert verified.state == "intact", verified

    def write(self):
        self.sessions[0].run("make", os.urandom(20_000).hex())
        self.sessions.append(self.home.session("pwd"))

    def kill_thread(self, name):
        (doomed := self.sentinel.scratch / "doomed").write_text(name)

        def hit():
            self.process.send_signal(signal.SIGUSR1)
            return not doomed.exists()

        wait_for(hit, f"a thread called {name}")

    def child(self, module):
        def find():
            with suppress(psutil.NoSuchProcess):  # one has just ended
                return [each for each in psutil.Process(self.process.pid).children() if module in each.cmdline()]

        return wait_for(find, module)[0]

    def alarms(self):
        found = self.sentinel.findings()
        return [(each["kind"], each["session"]) for each in found if each["severity"] != "info"]

    def sealed_mishaps(self):
        found = self.sentinel.findings(everything=True)
        return " ".join(each["summary"] for each in found if each["kind"] == "monitor-gap")

    def wait_until_said(self, words):
        def said():
            assert self.process.poll() is None, self.sentinel.log.read_text()
            return words in self.sentinel.log.read_text()

        wait_for(said, f"`{words}` in the log")

    def wait_until_well(self):
        def well():
            assert self.process.poll() is None, self.sentinel.log.read_text()
            with closing(Reader.open(self.store.path)) as ledger, ledger.snapshot():
                sealed = {
                    file.location.path: b"".join(file.read(ledger, len(file.generations))) for file in ledger.files()
                }
            if any(sealed.get(session.name) != session.written for session in self.sessions):
                return False
            live = client.probe(self.store)
            return not (live.failures or live.unjudged_entries or live.sensor_down)

        wait_for(well, "every session to be sealed and judged")
