"""Times rulings on small sessions while the daemon takes in bulk. docs/performance.md has the figures."""

import argparse
import os
import sqlite3
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

import zstandard

from sentinel.index import schema
from tests.benchmarks.scan import MB
from tests.benchmarks.transcripts import Transcripts
from tests.program import Sentinel, stop
from tests.simulator import Home

_LONGEST_SECONDS = 600


def large_files(folder, size):
    Transcripts().fill(folder, size)


def small_files(folder, size):
    Transcripts().fill(folder, size // 10, size // 20_000)


def one_compressed_file(folder, size):
    Transcripts().write_session(folder, size)
    (path,) = folder.rglob("*.jsonl")
    path.write_bytes(zstandard.compress(path.read_bytes(), 1))


def time_rulings(scratch, make, size):
    home = Home(scratch / "home")
    sentinel, sessions = Sentinel(scratch, home), [home.session("ls") for _ in range(200)]
    make(scratch / "bulk", size)
    for path in (scratch / "bulk").rglob("*"):
        os.chown(path, home.owner, -1)
    count = len(sessions) + len(list((scratch / "bulk").rglob("*.jsonl")))
    sentinel.scan()
    with sentinel.daemon() as daemon, closing(sqlite3.connect(sentinel.store / schema.FILE_NAME)) as db:

        def seconds_until_named(session):
            began = time.monotonic()
            while not db.execute("SELECT 1 FROM subjects WHERE session = ?", (session.id,)).fetchone():
                assert time.monotonic() - began < _LONGEST_SECONDS
                time.sleep(0.02)
            return time.monotonic() - began

        def is_done():
            query = (
                "SELECT count(*) FROM files WHERE seen AND role = 'transcript' AND id NOT IN (SELECT file FROM backlog)"
            )
            return db.execute(query).fetchone()[0] >= count

        sessions[-1].run("rm -rf ~/.claude/projects")
        seconds_until_named(sessions.pop())  # the worker has started
        began, matches, deletions = time.monotonic(), [], []
        for project in (scratch / "bulk/.claude/projects").iterdir():
            project.rename(home / ".claude/projects" / project.name)
        while len(sessions) > 1 and not (matches and is_done()):
            sessions[-1].run("rm -rf ~/.claude/projects")
            matches.append(seconds_until_named(sessions.pop()))
            sessions[-1].path.unlink()
            deletions.append(seconds_until_named(sessions.pop()))
        cells = [f"{statistics.median(times):.1f} s | {max(times):.1f} s" for times in (matches, deletions)]
        print(f"| {make.__name__} | {time.monotonic() - began:.0f} s | {' | '.join(cells)} |", flush=True)
        stop(daemon)
    assert sentinel("verify", "--deep").returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    size = parser.parse_args().megabytes * MB
    print(
        "| Bulk | Taken in after | A rule's match: median | Longest | A deletion: median | Longest |\n"
        + "|---" * 6
        + "|"
    )
    for make in (large_files, small_files, one_compressed_file):
        with tempfile.TemporaryDirectory(prefix="sentinel-bench-") as scratch:
            Path(scratch).chmod(0o755)
            time_rulings(Path(scratch).resolve(), make, size)


if __name__ == "__main__":
    main()
