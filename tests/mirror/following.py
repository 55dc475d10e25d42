"""The real mirror on a real ledger, in this process, with a clock that the test moves and hints that it gives."""

from contextlib import closing

from sentinel.config import Settings
from sentinel.ledger import earlier_runs
from sentinel.ledger.reader import Reader
from sentinel.ledger.writer import Writer
from sentinel.mirror.follower import Mirror
from sentinel.model import clock
from sentinel.model.entries import Kind
from sentinel.scope.folders import Folders


class Following:
    def __init__(self, home, store, *, live, settings=None):
        self.home, self.store, self.live = home, store, live
        self.ahead = 0  # of the real clock
        self._folders = Folders(str(home.path), settings or Settings())
        store.mkdir(mode=0o700)
        Writer.create(store, self.now)
        self._start(looked=0)

    def now(self):
        return clock.now() + self.ahead

    def step(self):
        self.writer.append(self.mirror.step())

    def drain(self):
        """Do all that is to be done now."""
        self.step()
        while self.mirror.busy:
            self.step()

    def settle(self):
        """Also let the time pass that the mirror waits for."""
        self.drain()
        while (due := self.mirror.due) is not None:
            self.ahead += max(due - self.now(), 0)
            self.drain()

    def scan(self):
        self.mirror.rescan()
        self.settle()

    def hint(self, *names):
        for name in names:
            self.mirror.hint(str(self.home / name), gone=not (self.home / name).exists())

    def restart(self, *, cleanly=True):
        last = self.mirror.close()
        self.writer.append(last if cleanly else [])
        self.writer.close()
        self._start(self.mirror.looked)

    def close(self):
        self.writer.append(self.mirror.close())
        self.writer.close()

    def files(self):
        """For each sealed file: its path, whether it is present, and its generations."""
        with closing(Reader.open(self.store)) as ledger:
            return [
                (each.location.path, each.present, [b"".join(each.read(ledger, n + 1)) for n in _numbers(each)])
                for each in ledger.files()
            ]

    def present(self):
        return {path: generations[-1] for path, present, generations in self.files() if present}

    def generations(self, name):
        (found,) = (generations for path, _, generations in self.files() if path == name)
        return found

    def skips(self):
        return {skip.location.path: skip.reason for skip in earlier_runs.skips(self.writer.reader) if skip.reason}

    def bodies(self, kind=None):
        entries = self.writer.reader.entries(0, self.writer.size)
        return b"".join(entry.body for entry in entries if kind in (None, entry.kind))

    def data(self):
        return self.bodies(Kind.DATA)

    def _start(self, looked):
        self.writer = Writer.open(self.store, self.now)
        ledger = self.writer.reader
        self.mirror = Mirror(
            *(self.home.owner, ledger, ledger.files(), earlier_runs.skips(ledger)),
            scratch=self.store / "scratch",
            looked=looked,
            open_files=16 if self.live else 0,
            now=self.now,
        )
        for base in self._folders.configured():
            self.mirror.add_root(self._folders.root(base))


def _numbers(history):
    return range(len(history.generations))
