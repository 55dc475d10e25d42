"""Power cuts on a disk that drops what was not synced (disk.py).

The real program lives through each story once, while its writes are recorded. The power is then cut at many points of
that record. What is left must verify, and hold every checkpoint that had been seen by then. After some of the cuts the
program starts again, and must seal the rest, bring its index back, and accuse nobody.
"""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from collections import Counter
from contextlib import closing, contextmanager, nullcontext
from itertools import count
from pathlib import Path
from unittest.mock import patch

from sentinel.api import client, operator_key
from sentinel.api.requests import Verify
from sentinel.api.verification import verify_store
from sentinel.config.store import Store
from sentinel.index import database as index
from sentinel.ledger import database, keys, transfer
from sentinel.ledger.reader import Reader
from sentinel.ledger.writer import Writer
from sentinel.model.entries import Kind
from sentinel.model.runs import PROMOTION
from sentinel.verify.ledger import check_anchor, verify
from tests.cli.in_process import InProcess
from tests.ledger import independent
from tests.rig.waiting import wait_for
from tests.simulator import Home
from tests.soak import disk
from tests.soak.forks import fork_daemon
from tests.stores.keep import FOLDER

HERE = Path(__file__).parent


class Story:
    """`live` is recorded. `check` follows every cut that leaves a ledger, and `recover` some of the cuts."""

    def __init__(self, scratch, seed, tally):
        self.random, self.tally, self.journal = random.Random(seed), tally, scratch / "journal"
        self.home, self.root = Home(scratch / "home"), scratch / "disk"
        self.sentinel = InProcess(scratch, self.home)
        self.sentinel.store = self.root / "share/sentinel/store"
        self.store, self.sessions = Store.at(self.sentinel.store), []
        self.root.mkdir()
        self.journal.touch()
        (scratch / "phrase").write_text("correct horse\n")
        self.phrase = ("--passphrase-file", scratch / "phrase")

    def prepare(self):
        """What this writes is on the disk before the story begins."""

    def run(self, cuts, restarts):
        self.prepare()
        device = disk.Disk(self.root)
        whole = disk.Disk(self.root)
        with self._recording():
            self.live()
        steps, seen = disk.steps_in(self.journal), set()
        self._check_journal(whole, steps)
        # Just before a sync the most is at stake, and just after a mark or a change of names the most is promised.
        points = [at + (step.kind != "S") for at, step in enumerate(steps) if step.kind not in "WT"]
        chosen = self.random.choices(points, k=cuts - cuts // 4) + self.random.choices(range(len(steps)), k=cuts // 4)
        wanted = Counter(chosen) + Counter(at + 1 for at, step in enumerate(steps) if step.data.startswith(b"done"))
        restarting = set(self.random.sample(range(wanted.total()), restarts))
        number = count()
        for at in range(len(steps) + 1):
            for turn in range(wanted[at]):
                is_promised = steps[at - 1].kind == "M" and not turn
                way = "drop" if is_promised else self.random.choice(("drop", "oldest", "scatter", "scatter"))
                device.restart(device.cut(way, self.random))
                try:
                    self._after_a_cut(seen, restart=next(number) in restarting)
                except Exception as error:
                    error.add_note(f"{type(self).__name__}, cut by `{way}` before step {at} of {len(steps)}, after:")
                    last = [f"{step.kind} {step.data[-60:]}" for step in steps[:at] if step.kind not in "WT"][-12:]
                    error.add_note("\n".join([*last, f"It left: {sorted(map(str, self.root.rglob('*')))}"]))
                    raise
                self.tally.update(["cuts", f"cuts that kept what was unsynced by `{way}`"])
            if at < len(steps):
                device.take(steps[at])
                seen |= {steps[at].data.decode()} if steps[at].kind == "M" else set()
        self.tally.update(stories=1, checkpoints=len(seen), **{"recorded steps": len(steps)})

    @contextmanager
    def _recording(self):
        names = {"DISK": str(self.root), "DISK_JOURNAL": str(self.journal), "LD_PRELOAD": os.environ["LD_PRELOAD"]}
        # A worker from the tests' warm server would not have these variables.
        cold = patch("tests.cli.in_process.warm_worker", lambda *_: nullcontext())
        with patch.dict(os.environ, names), patch.dict(self.sentinel.env, names), cold:
            yield

    def _check_journal(self, device, steps):
        """With nothing dropped it must give the real folder, or some call has gone past the layer."""
        for step in steps:
            device.take(step)
        left = {path: content for path, content in device.cut("keep", None).items() if content is not None}
        real = {path: path.read_bytes() for path in self.root.rglob("*") if path.is_file()}
        differing = [path for path in left.keys() | real.keys() if left.get(path) != real.get(path)]
        # SQLite maps those into memory, and never trusts them after a restart.
        assert all(path.name.endswith("-shm") for path in differing), differing

    @contextmanager
    def daemon(self):
        pid = fork_daemon(self.sentinel)
        try:
            wait_for(lambda: client.probe(self.store), "the daemon's socket")
            yield
        finally:
            os.kill(pid, signal.SIGTERM)
            os.waitpid(pid, 0)
        assert "Traceback" not in self.sentinel.log.read_text(), self.sentinel.log.read_text()

    def note_checkpoint(self):
        with closing(Reader.open(self.store.path)) as ledger:
            disk.mark(self.journal, ledger.logs()[-1].checkpoint)

    def done(self, what):
        disk.mark(self.journal, f"done {what}")
        self.note_checkpoint()

    def _after_a_cut(self, seen, *, restart):
        if self.store.ledger.exists():
            self._check_ledger(seen)
            self.check(seen)
        else:
            assert not seen, "the store is gone"
        if restart:
            self.recover(seen)
            self._check_ledger(seen)
            verified = verify_store(self.store, Verify(deep=True))
            assert verified.state == "intact", verified
            self.tally["restarts"] += 1

    def _check_ledger(self, seen):
        """Checkpoints that all hold for one ledger cannot conflict."""
        verified = verify_store(self.store, Verify())
        assert verified.state == "intact", verified
        with closing(Reader.open(self.store.path)) as ledger, ledger.snapshot():
            whole = verify(ledger)
            for note in seen:
                if not note.startswith("done"):
                    check_anchor(ledger, whole, note)
            fit = index.fit(self.store.path, ledger)
            assert fit is not index.Fit.FOREIGN
            self.tally[f"checks with the index {fit.name.lower()}"] += 1

    def check(self, seen):
        with closing(Reader.open(self.store.path)) as ledger:
            assert keys.load_key(self.store.path, ledger.logs()[-1].open()[0]), "the signing key is gone"

    def sealed(self):
        with closing(Reader.open(self.store.path)) as ledger, ledger.snapshot():
            files = ledger.files()
            assert all(len(file.generations) == 1 for file in files)
            sealed = {file.location.path: b"".join(file.read(ledger, 1)) for file in files}
            (data,) = ledger.db.execute("SELECT total(size) FROM entries WHERE kind = ?", (Kind.DATA,)).fetchone()
        assert len(sealed) == len(files) and data == sum(map(len, sealed.values())), "bytes were sealed twice"
        return sealed

    def alarms(self):
        with patch("sentinel.daemon.sealer._boot", lambda: "the next"):
            return [(each["kind"], each["session"]) for each in self.sentinel.scan() if each["severity"] != "info"]


class Sealing(Story):
    """A daemon makes its store, follows sessions, sees one deleted, and stops."""

    def live(self):
        self.sessions = [self.home.session("ls") for _ in range(3)]
        self.doomed = self.home.session("make", days_old=1)
        with self.daemon():
            for number in range(12):
                size = 200_000 if number == 7 else self.random.choice((20, 200, 2000))
                self.random.choice(self.sessions).run("cat notes.txt", self.random.randbytes(size // 2).hex())
                wait_for(self._is_all_sealed, "the sessions to be sealed")
                self.note_checkpoint()
            self.doomed.path.unlink()
            self.sentinel.wait_for_alarms("transcript-deleted")
            self.done("deletion")
        self.done("stop")

    def _is_all_sealed(self):
        sealed = self.sealed()
        return all(sealed.get(each.name) == each.written for each in self.sessions) and self.doomed.name in sealed

    def check(self, seen):
        super().check(seen)
        written = {each.name: each.written for each in (*self.sessions, self.doomed)}
        assert all(written[name].startswith(each) for name, each in self.sealed().items()), "wrong bytes were sealed"

    def recover(self, seen):
        known = self.store.ledger.exists() and self.sealed().get(self.doomed.name)
        alarms = self.alarms()
        assert alarms == ([("transcript-deleted", self.doomed.id)] if known else []), alarms
        sealed = self.sealed()
        assert all(sealed[each.name] == each.written for each in self.sessions), "not all was sealed"


class Erasing(Story):
    """The operator's key is made, and a secret is erased. It is all or nothing, and for good once that is said."""

    def prepare(self):
        self.secret = self.random.randbytes(12).hex()
        self.sessions = [self.home.session("ls"), self.home.session("pwd")]
        self.sentinel.scan()

    def live(self):
        for _ in range(6):
            self.sessions[1].run(f"login {self.secret}", self.random.randbytes(self.random.choice((9, 5000))).hex())
            self.sessions[0].run("make")
        self.sentinel.scan()
        self.done("scan")
        with closing(Reader.open(self.store.path)) as ledger:
            query = "SELECT salt FROM bodies WHERE entry = ?"
            holders = [each.number for each in ledger.entries(0, ledger.size()) if self.secret.encode() in each.body]
            # Bodies are compressed, so they are known in a file by the salts that lie beside them.
            self.traces = [self.secret.encode(), *(ledger.db.execute(query, (n,)).fetchone()[0] for n in holders)]
        self._erase()
        self.done("erasure")
        self.sentinel.scan()
        self.done("scan")

    def _erase(self):
        done = self.sentinel("erase", "--secret", "--yes", *self.phrase, typed=self.secret)
        assert done.returncode == 0, done.stderr

    def _holders(self):
        files = [path for path in self.root.rglob("*") if path.is_file()]
        return [path.name for path in files if any(trace in path.read_bytes() for trace in self.traces)]

    def _after_a_cut(self, seen, *, restart):
        # Before anything opens the store, which might clear what the disk had brought back.
        assert "done erasure" not in seen or not self._holders(), self._holders()
        super()._after_a_cut(seen, restart=restart)

    def check(self, seen):
        super().check(seen)
        bodies = [(kind, body or b"") for kind, _, _, body in independent.verify(self.store.path)]
        self.erased = any(kind == Kind.ERASURE for kind, _ in bodies)
        assert not (self.erased and any(self.secret.encode() in body for _, body in bodies)), "a part was left"
        assert self.erased or "done erasure" not in seen
        if any(kind == Kind.OPERATOR for kind, _ in bodies):
            assert operator_key.path_for(self.store).exists(), "the operator's key is enrolled, and gone"

    def recover(self, seen):
        assert self.alarms() == []
        if not self.erased:
            self._erase()
        self.home.replace(self.sessions[1].name, self.sessions[1].written)
        self.home.write(f"{self.sessions[1].name}.copy.jsonl", self.sessions[1].written)
        assert self.alarms() == []
        self.check({"done erasure"})
        assert self._holders() == []


class ErasingLive(Erasing):
    """The same through a daemon, which keeps the ledger's WAL and the index's open."""

    def live(self):
        with self.daemon():
            super().live()


class Upgrading(Story):
    """A store that the first release wrote takes the current format, a new log and a new index."""

    def prepare(self):
        self.store.path.mkdir(parents=True)
        with tarfile.open(FOLDER / "format-1.tar.xz") as archive:
            self.then = json.load(archive.extractfile("answers.json"))
            for name in ("ledger.db", "index.db"):
                (self.store.path / name).write_bytes(archive.extractfile(name).read())

    def live(self):
        self.note_checkpoint()
        Writer.open(self.store.path).close()  # it was kept without its key
        self.done("new log")
        self.sentinel.findings()
        self.done("index")

    def check(self, seen):
        if "done new log" in seen:
            super().check(seen)

    def recover(self, seen):
        Writer.open(self.store.path).close()
        super().check(seen)
        found = {each["id"] for each in self.sentinel.findings(everything=True) if "new key" not in each["summary"]}
        assert found == {each["id"] for each in self.then["findings --all"]}


class Moving(Story):
    """A ledger is brought from elsewhere, as for the isolated level or from a replica."""

    def prepare(self):
        self.sessions, self.old = [self.home.session("ls")], self.sentinel.scratch / "old"
        with patch.object(self.sentinel, "store", self.old):
            self.sentinel.scan()
        assert transfer.settle(self.old)

    def live(self):
        with self.store.claimed():
            (staged := self.store.scratch).mkdir()
            seeds = {path.name: path.read_bytes() for path in self.old.glob("signing-*")}
            transfer.write_files(staged, seeds, transfer.read_file(self.old))
            with closing(Writer.open(staged)) as writer:
                writer.start_log(PROMOTION)
            transfer.put_in_place(staged, self.store.path)
        self.done("move")

    def recover(self, seen):
        assert self.alarms() == []
        assert self.sealed() == {each.name: each.written for each in self.sessions}


STORIES = {
    "sealing": Sealing,
    "erasing": Erasing,
    "erasing-live": ErasingLive,
    "upgrading": Upgrading,
    "moving": Moving,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stories", nargs="*", default=[*STORIES])
    parser.add_argument("--rounds", type=int, default=5, help="each is a new recording of every story")
    parser.add_argument("--cuts", type=int, default=300, help="in one recording")
    parser.add_argument("--restarts", type=int, default=20, help="how many of those the program starts after")
    parser.add_argument("--seed", type=int, default=0, help="of the first round")
    parser.add_argument("--without-sync", action="store_true", help="of the ledger's commits. The run must then fail")
    options, tally, began = parser.parse_args(), Counter(), time.monotonic()
    if "disk.so" not in os.environ.get("LD_PRELOAD", ""):
        with tempfile.TemporaryDirectory(prefix="sentinel-soak-") as folder:
            subprocess.run(["cc", "-shared", "-fPIC", "-o", f"{folder}/disk.so", HERE / "disk.c"], check=True)
            sys.exit(subprocess.run(sys.orig_argv, env=os.environ | {"LD_PRELOAD": f"{folder}/disk.so"}).returncode)
    if options.without_sync:
        database._WRITING += ("synchronous = NORMAL",)
    for seed in range(options.seed, options.seed + options.rounds):
        for name in options.stories:
            with tempfile.TemporaryDirectory(prefix="sentinel-soak-") as folder:
                Path(folder).chmod(0o755)
                STORIES[name](Path(folder).resolve(), seed, tally).run(options.cuts, options.restarts)
        print(f"seed {seed}: {tally['cuts']} cuts in {time.monotonic() - began:.0f} s", flush=True)
    for what, number in sorted(tally.items()):
        print(f"{number:>12,} {what}")


if __name__ == "__main__":
    main()
