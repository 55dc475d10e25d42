"""What a change to a large OpenCode database costs the mirror: python -m tests.benchmarks.opencode [MB]."""

import json
import os
import sqlite3
import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import psutil

from tests.mirror.following import Following

_TABLES = """
CREATE TABLE session (id TEXT PRIMARY KEY, directory);
CREATE TABLE message (id TEXT PRIMARY KEY, session_id, time_created, data);
CREATE TABLE part (id TEXT PRIMARY KEY, message_id, session_id, data);
"""


def add(db, session, number, text):
    names = f"msg_{session}_{number}", f"ses_{session}"
    db.execute("INSERT INTO message VALUES (?, ?, ?, ?)", (*names, number, '{"role":"user"}'))
    db.execute("INSERT INTO part VALUES (?, ?, ?, ?)", (f"prt_{session}_{number}", *names, json.dumps({"text": text})))


def build(path, megabytes):
    path.parent.mkdir(parents=True)
    with closing(sqlite3.connect(path)) as db, db:
        db.executescript(f"PRAGMA synchronous = OFF; {_TABLES}")
        for session in range(megabytes * 112 // 100):
            db.execute("INSERT INTO session VALUES (?, '/work')", (f"ses_{session}",))
            for number in range(200):
                add(db, session, number, f"text {number} " * 500)


def until_sealed(following, path, word):
    """Seconds of the clock and of the processor."""
    began, spent = time.monotonic(), time.process_time()
    following.mirror.hint(str(path))
    while True:
        following.writer.append(drafts := following.mirror.step())
        if any(word.encode() in each.body for each in drafts):
            return time.monotonic() - began, time.process_time() - spent
        if not following.mirror.busy:
            time.sleep(0.005)


def main(folder, megabytes):
    build(path := folder / "home/.local/share/opencode/opencode.db", megabytes)
    following = Following(SimpleNamespace(path=folder / "home", owner=os.getuid()), folder / "store", live=True)
    memory, spent = psutil.Process().memory_info().rss, time.process_time()
    following.step()
    while not following.mirror.watched:
        following.step()
    print(f"{path.stat().st_size / 1e6:.0f} MB, mapped after {time.process_time() - spent:.1f} s of CPU")
    following.scan()
    memory = (psutil.Process().memory_info().rss - memory) / 1e6
    print(f"all sealed after {time.process_time() - spent:.1f} s of CPU, with {memory:.0f} MB more memory")
    following.ahead, number = 0, 1000
    following.mirror.clock_stepped()
    for mode, closes in (("WAL", False), ("WAL", True), ("DELETE", True)):
        costs, db = [], None
        for _ in range(10):
            db = db or sqlite3.connect(path)
            db.execute(f"PRAGMA journal_mode = {mode}")
            with db:
                add(db, number % 50, number := number + 1, word := f"word{number}")
            db = db.close() if closes else db
            costs.append(until_sealed(following, path, word))
            time.sleep(0.3)
        if db:
            db.close()
        waits, cpu = zip(*costs, strict=True)
        print(
            f"{mode}{', closed after each write' if closes else ''}: sealed after {statistics.median(waits):.3f} s"
            f" (at worst {max(waits):.3f} s), for {statistics.median(cpu):.3f} s of CPU"
        )
    following.drain()
    path.touch()
    spent = time.process_time()
    following.ahead += 10**9
    following.mirror.hint(str(path))
    following.drain()
    print(f"a sweep takes {time.process_time() - spent:.2f} s of CPU")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 1000)
