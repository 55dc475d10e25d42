"""SIGKILL at random moments, while sessions are written. The store is checked after every kill.

Each store takes 25 kills and one true deletion. Then the real program runs on it, and must restore every byte and
report that deletion once, the kills, and nothing else.
"""

import argparse
import os
import random
import signal
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

from sentinel.api.requests import Verify
from sentinel.api.verification import verify_store
from sentinel.config.store import Store
from sentinel.index import database
from sentinel.ledger.reader import Reader
from sentinel.model.entries import Kind
from sentinel.verify.ledger import check_anchor, verify
from tests.program import Sentinel
from tests.rig.waiting import PATIENCE_SECONDS, wait_for
from tests.simulator import Home
from tests.soak.forks import fork_daemon

KILLS_PER_STORE = 25


class Trial:
    def __init__(self, scratch, seed, tally):
        self.random, self.tally = random.Random(seed), tally
        self.home = Home(scratch / "home")
        self.sentinel = Sentinel(scratch, self.home)
        self.store = Store.at(self.sentinel.store)
        self.sessions = [self.home.session("ls") for _ in range(5)]
        self.doomed = self.home.session("make")
        self.checkpoints, self.sealed = set(), {}

    def run(self, kills):
        for number in range(kills):
            self._kill_once()
            self._check()
            if number >= kills // 2 and self._is_sealed(self.doomed):
                self.doomed.path.unlink(missing_ok=True)
        self._finish()

    def _kill_once(self):
        self.store.socket.unlink(missing_ok=True)
        starting, alone = self.random.random() < 0.15, self.random.random() < 0.5
        pid, began = fork_daemon(self.sentinel), time.monotonic()
        try:
            while not starting and not self.store.socket.exists():
                assert time.monotonic() < began + PATIENCE_SECONDS, self.sentinel.log.read_text()
                time.sleep(0.005)
            life = 4 if self.random.random() < 0.03 else 0.3  # a few reach the work that comes round every 2 s
            end = time.monotonic() + self.random.uniform(0, 0.04 if starting else life)
            while time.monotonic() < end:
                self._write()
                if not starting and self.random.random() < 0.15:
                    self._note_checkpoint()
                time.sleep(self.random.uniform(0, 0.01))
        finally:
            (os.kill if alone else os.killpg)(pid, signal.SIGKILL)
            _, status = os.waitpid(pid, 0)
        assert os.WIFSIGNALED(status), self.sentinel.log.read_text()
        self.tally["kills"] += 1
        self.tally["kills before the socket was up"] += not self.store.socket.exists()
        self.tally["kills that left the worker running"] += alone

    def _write(self):
        choice = self.random.random()
        if choice < 0.03:
            self.sessions.append(self.home.session("git status"))
        else:
            size = 200_000 if choice > 0.99 else self.random.choice((20, 200, 2000))
            self.random.choice(self.sessions[-5:]).run("cat notes.txt", self.random.randbytes(size // 2).hex())

    def _note_checkpoint(self):
        with closing(Reader.open(self.store.path)) as ledger:
            self.checkpoints.add(ledger.logs()[-1].checkpoint)

    def _check(self):
        if not self.store.ledger.exists():
            assert not self.checkpoints
            return
        self._note_checkpoint()
        verified = verify_store(self.store, Verify())
        assert verified.state == "intact" and verified.logs == 1, verified
        written = {session.name: session.written for session in (*self.sessions, self.doomed)}
        with closing(Reader.open(self.store.path)) as ledger, ledger.snapshot():
            whole, files = verify(ledger), ledger.files()
            for note in self.checkpoints:
                check_anchor(ledger, whole, note)
            sealed = {file.location.path: b"".join(file.read(ledger, 1)) for file in files}
            assert len(sealed) == len(files) and all(len(file.generations) == 1 for file in files)
            (data,) = ledger.db.execute("SELECT total(size) FROM entries WHERE kind = ?", (Kind.DATA,)).fetchone()
            self.tally["kills with the index behind"] += database.fit(self.store.path, ledger) is database.Fit.BEHIND
        assert data == sum(map(len, sealed.values())), "bytes were sealed twice"
        assert all(written[name].startswith(content) for name, content in sealed.items()), "wrong bytes were sealed"
        assert all(sealed[name].startswith(content) for name, content in self.sealed.items()), "sealed bytes were lost"
        self.tally["kills with bytes still to seal"] += sealed != written
        self.sealed = sealed

    def _is_sealed(self, session):
        return self.sealed.get(session.name) == session.written

    def _finish(self):
        def index_is_free():
            with database.locked(self.store.path, wait=False) as mine:
                return mine

        wait_for(index_is_free, "the last worker to end by itself")
        findings = self.sentinel.scan()
        others = [(each["kind"], each["session"]) for each in findings if each["kind"] != "monitor-gap"]
        assert others == [("transcript-deleted", self.doomed.id)] * (not self.doomed.path.exists()), findings
        gaps = [each for each in findings if each["kind"] == "monitor-gap" and each["severity"] != "info"]
        assert len(gaps) == 1 and "killed" in gaps[0]["summary"], gaps
        tally = self.tally.copy()
        self._check()
        self.tally.clear()
        self.tally.update(tally)
        assert all(map(self._is_sealed, (*self.sessions, self.doomed)))
        verified = verify_store(self.store, Verify(deep=True))
        assert verified.state == "intact", verified
        assert "Traceback" not in self.sentinel.log.read_text(), self.sentinel.log.read_text()
        self.tally.update(stores=1, deletions=len(others), checkpoints=len(self.checkpoints), entries=verified.entries)
        self.tally["bytes"] += sum(map(len, self.sealed.values()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0, help="of the first store")
    options, tally, began = parser.parse_args(), Counter(), time.monotonic()
    for seed, done in enumerate(range(0, options.kills, KILLS_PER_STORE), options.seed):
        with tempfile.TemporaryDirectory(prefix="sentinel-soak-") as folder:
            Path(folder).chmod(0o755)
            Trial(Path(folder).resolve(), seed, tally).run(min(KILLS_PER_STORE, options.kills - done))
        print(f"seed {seed}: {tally['kills']} kills in {time.monotonic() - began:.0f} s", flush=True)
    for what, count in tally.items():
        print(f"{count:>12,} {what}")


if __name__ == "__main__":
    main()
