"""What a daemon costs while nothing happens, with all its processes."""

import argparse
import os
import tempfile
import time
from contextlib import closing
from pathlib import Path

import psutil

from sentinel.ledger.reader import Reader
from tests.benchmarks.scan import MB, measure, typical
from tests.benchmarks.transcripts import Transcripts
from tests.program import Sentinel
from tests.simulator import Home, backdate

ENTRY = 150  # bytes that the ledger's tables add to a body, and the index


def processor_seconds(process):
    """From the scheduler, since clock ticks are too coarse for this. Children that have ended count too."""
    family = [process, *process.children(recursive=True)]
    tasks = [path for each in family for path in Path(f"/proc/{each.pid}/task").glob("*/schedstat")]
    return sum(int(path.read_text().split()[0]) for path in tasks) / 1e9 + sum(process.cpu_times()[2:4])


def stored(store):
    """Files grow a page at a time, so this counts what is put in them."""
    with closing(Reader.open(store)) as ledger:
        return ledger.db.execute(f"SELECT sum(2 * size + {ENTRY}) FROM entries").fetchone()[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=10_000)
    parser.add_argument("--minutes", type=float, default=10, help="as long as a rescan's interval, to hold one")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="sentinel-bench-") as folder:
        (scratch := Path(folder)).chmod(0o755)
        home = Home(scratch / "home")
        sentinel = Sentinel(scratch, home)
        Transcripts().fill(home.path, options.files * 2000, options.files)
        for path in home.path.rglob("*"):
            os.chown(path, home.owner, -1)
            backdate(path, 3)
        measure(sentinel.command("scan", "--home", home.path), sentinel.env)
        with sentinel.daemon() as daemon:
            time.sleep(100)  # until the worker has gone to rest, and the words are indexed
            process, seconds = psutil.Process(daemon.pid), options.minutes * 60
            used, size = processor_seconds(process), stored(sentinel.store)
            time.sleep(seconds)
            used, size = processor_seconds(process) - used, stored(sentinel.store) - size
            family = [process, *process.children(recursive=True)]
            memory = sum(each.memory_info().rss for each in family)
            status = typical(sentinel.command("status"), sentinel.env)
        print(f"{options.files:,} files, {len(psutil.pids())} processes on the host, {len(family)} of Sentinel's.")
        print(
            f"{used / seconds:.3%} of a core, {memory / MB:.0f} MB resident, {size / seconds * 86.4e-3:.2f} MB a day."
        )
        print(f"`status` takes {status:.2f} s.")


if __name__ == "__main__":
    main()
