"""Times the grouping of many findings, and `status` and `incidents` on a store that holds them."""

import argparse
import random
import resource
import statistics
import subprocess
import tempfile
import time
import uuid
from contextlib import closing
from pathlib import Path

from sentinel.api.actions import writing
from sentinel.api.incident_counts import count_open
from sentinel.config.store import Store
from sentinel.detect.incidents.grouping import group
from sentinel.index import clues, database
from sentinel.ledger.reader import Reader
from sentinel.model import clock
from sentinel.model.entries import Kind, draft
from sentinel.model.findings import Finding, Ruling, Severity
from sentinel.model.host import Actor, Process
from tests.program import Sentinel
from tests.simulator import Home

KINDS = ("rule-match", "transcript-rewritten", "foreign-write", "misreported-call")
TARGET_SECONDS = 1


def findings(first, count):
    """Each four come of one call, and the calls are spread over a month."""
    chance = random.Random(first)
    for number in range(first, first + count):
        if number % len(KINDS) == 0:
            session, when = str(uuid.UUID(int=chance.getrandbits(128))), clock.now() - chance.randrange(30 * clock.DAY)
            line = [Process(chance.randrange(1 << 22), (name, "-c", "x" * 80)) for name in ("sed", "bash", "claude")]
            actor = Actor(line[0], tuple(line[1:]), f"toolu_{number}", session)
        kind, path = KINDS[number % len(KINDS)], f".claude/projects/-work/{session}.jsonl"
        yield Finding(
            f"bench:{number}", kind, Severity.WARNING, when, "x" * 200, (1,), "claude-code", (session,), (path,), actor
        )


def cpu_seconds():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def median_seconds(work, runs=5):
    def once():
        began = cpu_seconds()
        work()
        return cpu_seconds() - began

    return statistics.median(once() for _ in range(runs))


def measure(sentinel, total):
    def run(name):
        return lambda: subprocess.run(sentinel.command(name), env=sentinel.env, capture_output=True)

    with (
        closing(Reader.open(sentinel.store)) as ledger,
        closing(database.readable(sentinel.store, ledger, maintained=False)) as db,
    ):
        found = clues.select(db)
        assert len(found) == total and len(group(found)) == total // len(KINDS)
        grouping, counting = (
            median_seconds(lambda: group(found)),
            median_seconds(lambda: count_open(db, sentinel.store)),
        )
    status, listing = median_seconds(run("status")), median_seconds(run("incidents"), runs=1)
    print(f"{total:>8,}  {grouping:8.3f}  {status:8.3f}  {counting:12.4f}  {listing:9.2f}")
    return grouping


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--findings", type=int, default=10_000)
    most = parser.parse_args().findings // len(KINDS) * len(KINDS)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        home = Home(Path(folder) / "home")
        sentinel, sealed = Sentinel(Path(folder), home), 0
        home.session("ls")
        print("findings  grouping    status  of it, count  incidents   (CPU seconds)")
        for total in sorted({0, min(100, most), most}):
            if total:
                with writing(Store.at(sentinel.store)) as writer:
                    writer.append([draft(Kind.FINDING, Ruling(each)) for each in findings(sealed, total - sealed)])
            subprocess.run(sentinel.command("scan", "--home", home.path), env=sentinel.env, capture_output=True)
            grouping, sealed = measure(sentinel, total), total
    raise SystemExit(grouping > TARGET_SECONDS)


if __name__ == "__main__":
    main()
