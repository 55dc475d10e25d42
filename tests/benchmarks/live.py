"""Times appends until they are durable and signed, under a daemon that follows many live sessions."""

import argparse
import os
import shutil
import statistics
import subprocess
import tempfile
import time
import uuid
from collections import deque
from contextlib import closing
from functools import cache
from pathlib import Path
from random import Random

from sentinel.ledger.reader import Reader
from tests.benchmarks.scan import MB, size_of
from tests.benchmarks.transcripts import Transcripts
from tests.program import Sentinel, stop
from tests.simulator import Home


class Sessions:
    def __init__(self, home, count):
        transcripts, ids = Transcripts(1), [str(uuid.uuid4()) for _ in range(count)]
        self.records = [transcripts.records(each) for each in ids]
        names = [f".claude/projects/-work-live/{each}.jsonl" for each in ids]
        self.paths = [home.write(name, next(own)) for name, own in zip(names, self.records, strict=True)]

    def delays(self, store, rate, going_on):
        """A commit shows to a reader only once it has been synced, and it holds its own checkpoint."""
        chance, found, due = Random(2), [], time.perf_counter()
        with closing(Reader.open(store)) as ledger:
            streams = {Path(each.location.name).name: each.stream for each in ledger.files()}
            waiting = deque()
            while (appending := going_on(len(found) + len(waiting))) or waiting:
                if appending and time.perf_counter() >= due:
                    number = chance.randrange(len(self.paths))
                    record, path = next(self.records[number]), self.paths[number]
                    with path.open("ab", buffering=0) as file:
                        file.write(record)
                        waiting.append((time.perf_counter(), streams[path.name], file.tell()))
                    due += chance.expovariate(rate)
                for each in list(waiting):
                    if ledger.stream_end(each[1])[2] >= each[2]:
                        found.append(time.perf_counter() - each[0])
                        waiting.remove(each)
                time.sleep(0.0005 if waiting else min(max(due - time.perf_counter(), 0), 0.05))
        return found


def until_sealed(ledger, size):
    """Whether fewer bytes than that have been sealed since now. It looks once in twenty appends."""

    def sealed():
        return ledger.db.execute("SELECT sum(size) FROM entries").fetchone()[0]

    goal = sealed() + size
    is_short = cache(lambda _: sealed() < goal)
    return lambda appends: is_short(appends // 20)


def tell(name, delays, target):
    cuts = statistics.quantiles(delays, n=100, method="inclusive")
    figures = f"median {cuts[49] * 1000:.1f} ms, p99 {cuts[98] * 1000:.1f} ms, at worst {max(delays) * 1000:.0f} ms"
    print(f"{name}: {len(delays):,} appends, {figures} (the target for p99 is {target} ms).", flush=True)


def compare_size(sentinel, home):
    env = sentinel.env | {"RESTIC_REPOSITORY": str(sentinel.scratch / "restic"), "RESTIC_PASSWORD": "benchmark"}
    for arguments in (["init"], ["backup", home.path]):
        subprocess.run([shutil.which("restic"), *arguments], env=env, check=True, stdout=subprocess.DEVNULL)
    kept, ledger, store = (
        size_of(sentinel.scratch / "restic"),
        size_of(sentinel.store, "ledger.db*"),
        size_of(sentinel.store),
    )
    print(f"Of {size_of(home.path) / MB:.1f} MB, restic keeps {kept / MB:.1f} MB.", end=" ")
    print(f"The ledger takes {ledger / kept:.2f} times that, and the whole store {store / kept:.2f}.", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=20)
    parser.add_argument("--appends", type=int, default=4000)
    parser.add_argument("--rate", type=float, default=100, help="appends a second, over all sessions")
    parser.add_argument("--megabytes", type=int, default=500, help="of the import")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="sentinel-bench-") as folder:
        (scratch := Path(folder)).chmod(0o755)
        home, backlog = Home(scratch / "home"), scratch / "backlog"
        sentinel, sessions = Sentinel(scratch, home), Sessions(home, options.sessions)
        with sentinel.daemon() as daemon:
            sentinel.scan()
            tell("Quiet", sessions.delays(sentinel.store, options.rate, lambda done: done < options.appends), 10)
            stop(daemon)
        compare_size(sentinel, home)

        Transcripts().fill(backlog, options.megabytes * MB)
        for path in backlog.rglob("*"):
            os.chown(path, home.owner, -1)
        os.sync()
        with sentinel.daemon(), closing(Reader.open(sentinel.store)) as ledger:
            sentinel.scan()
            going_on = until_sealed(ledger, size_of(backlog))
            for project in (backlog / ".claude/projects").iterdir():
                project.rename(home / ".claude/projects" / project.name)
            tell("During an import", sessions.delays(sentinel.store, options.rate, going_on), 100)


if __name__ == "__main__":
    main()
