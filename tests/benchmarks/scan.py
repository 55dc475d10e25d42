"""Times `sentinel scan` and `verify` beside restic, on the same files. docs/performance.md has the figures."""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
import psutil

from sentinel.ledger.reader import Reader
from tests.benchmarks.transcripts import Transcripts
from tests.program import Sentinel
from tests.simulator import Home

MB = 1_000_000


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float
    memory: int  # the highest sum over its processes, sampled every 20 ms


def measure(command, env, status=0):
    before, began, memory = os.times(), time.perf_counter(), 0
    with psutil.Popen(command, env=env, stdout=subprocess.DEVNULL) as process:
        family, listed = [process], began
        while process.poll() is None:
            with suppress(psutil.Error):  # one of them has just ended
                if time.perf_counter() - listed > 0.2:
                    family, listed = [process, *process.children(recursive=True)], time.perf_counter()
                memory = max(memory, sum(each.memory_info().rss for each in family))
            time.sleep(0.02)
    seconds, after = time.perf_counter() - began, os.times()
    if process.returncode != status:
        sys.exit(f"{' '.join(map(str, command))} exited with status {process.returncode}")
    return Cost(seconds, sum(after[2:4]) - sum(before[2:4]), memory)


def typical(command, env, status=0):
    """The median of five, with nothing sampled meanwhile."""
    times = []
    for _ in range(5):
        began = time.perf_counter()
        assert subprocess.run(command, env=env, stdout=subprocess.DEVNULL).returncode == status
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def sealing_time(store, began):
    with closing(Reader.open(store)) as ledger:
        return ledger.db.execute("SELECT max(time) FROM entries WHERE kind = 5").fetchone()[0] / 1e6 - began


def size_of(path, pattern="*"):
    return sum(each.stat().st_size for each in path.rglob(pattern) if each.is_file())


def generate(home, options):
    transcripts = Transcripts()
    transcripts.fill(home.path, options.megabytes * MB, options.files)
    if options.record_mib:
        text = (transcripts.excerpt(MB) * options.record_mib * 2)[: options.record_mib << 20]
        row = {"type": "user", "message": {"content": [{"type": "tool_result", "tool_use_id": "1", "content": text}]}}
        with next(home.path.rglob("*.jsonl")).open("ab") as file:
            file.write(msgspec.json.encode(row) + b"\n")
    for path in home.path.rglob("*"):
        os.chown(path, home.owner, -1)
    os.sync()


def time_searches(sentinel, env, kept):
    search = sentinel.command("search", "xylophone_absent")
    cost = measure(search, env)
    print(f"The first `search`, which indexes the words, takes {cost.seconds:.1f} s and {cost.memory / MB:.0f} MB.")
    print(f"The whole store then takes {size_of(sentinel.store) / kept:.2f} times what restic keeps.")
    for word in ("xylophone_absent", "name123456", "import"):
        seconds = typical(command := sentinel.command("search", word, "--limit", 100), env)
        print(f"`search {word} --limit 100` takes {seconds:.2f} s and {measure(command, env).memory / MB:.0f} MB.")


def compare(scratch, options):
    home = Home(scratch / "home")
    generate(home, options)
    sentinel, repository = Sentinel(scratch, home), scratch / "restic"
    env = sentinel.env | {"RESTIC_REPOSITORY": str(repository), "RESTIC_PASSWORD": "benchmark"}
    restic, scan = shutil.which("restic"), sentinel.command("scan", "--home", home.path)
    measure([restic, "init"], env)
    total, files = size_of(home.path), len(list(home.path.rglob("*.jsonl")))
    print(f"{total / MB:,.0f} MB in {files:,} files; {os.cpu_count()} cores; load {os.getloadavg()[0]:.1f}\n")
    print("| | Sentinel | CPU | Memory | restic | CPU | Memory | Speed against restic |\n" + "|---" * 8 + "|")
    for name, ours, theirs in (
        ("First scan", scan, ["backup", home.path]),
        ("Unchanged scan", scan, ["backup", home.path]),
        ("`verify`", sentinel.command("verify"), ["check", "--read-data"]),
        ("`verify --deep`", sentinel.command("verify", "--deep"), ["check", "--read-data"]),
    ):
        began = time.time()
        costs = measure(ours, env), measure([restic, *theirs], env)
        cells = [f"{cost.seconds:.1f} s | {cost.cpu_seconds:.1f} s | {cost.memory / MB:.0f} MB" for cost in costs]
        print(f"| {name} | {' | '.join(cells)} | {costs[1].seconds / costs[0].seconds:.2f} |", flush=True)
        if name == "First scan":
            seconds = sealing_time(sentinel.store, began)
            print(f"| Of that, until all is sealed | {seconds:.1f} s | | | | | | {costs[1].seconds / seconds:.2f} |")
    kept = size_of(repository)
    print(f"\nrestic keeps {kept / MB:,.0f} MB.")
    for name, size in (("ledger", size_of(sentinel.store, "ledger.db*")), ("whole store", size_of(sentinel.store))):
        print(f"The {name} takes {size / MB:,.0f} MB, {size / kept:.2f} times that.")
    print(f"`status` takes {typical(sentinel.command('status'), env, status=1):.2f} s.")
    if not options.no_search:
        time_searches(sentinel, env, kept)
    if options.delete:
        shutil.rmtree(home / ".claude")
        cost = measure(scan, env, status=1)
        print(f"A scan after everything is deleted takes {cost.seconds:.1f} s and {cost.memory / MB:.0f} MB.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--files", type=int, help="this many files of one size (default: from 50 kB to 50 MB)")
    parser.add_argument("--record-mib", type=int, default=0, help="add one record of this size")
    parser.add_argument("--delete", action="store_true", help="also time the scan that finds everything deleted")
    parser.add_argument("--no-search", action="store_true", help="spare the time of indexing the words")
    options = parser.parse_args()
    if not shutil.which("restic"):
        sys.exit("The benchmark needs restic on the PATH.")
    with tempfile.TemporaryDirectory(prefix="sentinel-bench-") as scratch:
        compare(Path(scratch).resolve(), options)


if __name__ == "__main__":
    main()
