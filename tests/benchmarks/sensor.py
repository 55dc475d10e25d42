"""A burst of short commands under each sensor, work that opens many files, and a cleaner against the mirror.

Run it as root, with audit idle. The package install needs npm and its registry, once, to fill a cache.
"""

import argparse
import math
import os
import pwd
import shutil
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import psutil

from tests.host.test_accesses import footprint
from tests.host.test_sensor import Agent
from tests.program import Sentinel, stop
from tests.rig.keeper import exclusive, kept
from tests.rig.layout import USER
from tests.simulator import Home

COMMANDS = 2000
# Eight at a time, each as an agent runs one: a shell, and a program beneath it.
BURST = f"seq {COMMANDS} | xargs -P 8 -I N bash -c '/bin/echo burst N; exit 0' > /dev/null"
WITNESSES = {
    "no sensor": None,
    "eBPF, with the daemon": ["--sensor", "ebpf"],
    "audit, with the daemon": ["--sensor", "audit"],
    "auditd alone": None,
}
PACKAGES = "express@4.21.2 eslint@8.57.1 webpack@5.97.1 jest@29.7.0 typescript@5.7.3"
NPM = "npm --cache {0}/cache --offline --no-audit --no-fund --no-update-notifier --ignore-scripts --loglevel error"
# As a bundler does: it reads each source, and writes a compiled file for each.
BUILD = """
import marshal, os, sys
for folder, _, names in os.walk(sys.argv[1]):
    os.makedirs(out := "out/" + os.path.basename(folder), exist_ok=True)
    for name in names:
        with open(f"{folder}/{name}") as source, open(f"{out}/{name}c", "wb") as compiled:
            compiled.write(marshal.dumps(compile(source.read(), name, "exec")))
"""


@contextmanager
def scratch_sentinel(within=None):
    with tempfile.TemporaryDirectory(prefix="sentinel-bench-", dir=within) as folder:
        Path(folder).chmod(0o755)
        yield Sentinel(Path(folder), Home(Path(folder, "home"), pwd.getpwnam(USER).pw_uid))


def cpu_seconds(daemon):
    own = psutil.Process(daemon.pid)
    return sum(own.cpu_times()[:4]) + sum(sum(child.cpu_times()[:2]) for child in own.children())


def burst(name, lock):
    """Its seconds, how many of its commands were sealed, and Sentinel's CPU seconds until all were judged."""
    with scratch_sentinel() as sentinel, ExitStack() as running:
        if name.startswith("audit"):
            folders = [sentinel.home.folder(".claude/projects")] if name == "auditd alone" else []
            running.enter_context(kept(lock, "tests.rig.audit", sentinel.scratch / "log/audit.log", *folders))
        if options := WITNESSES[name]:
            daemon = running.enter_context(sentinel.daemon(*options))
            running.callback(stop, daemon)
            sentinel.scan()
            used = cpu_seconds(daemon)
        began = time.perf_counter()
        subprocess.run(["sh", "-c", BURST], user=sentinel.home.owner, cwd="/", env={"PATH": "/usr/bin"}, check=True)
        seconds = time.perf_counter() - began
        if not options:
            return seconds, 0, 0
        sentinel.scan()
        used = cpu_seconds(daemon) - used
        with closing(sqlite3.connect(sentinel.store / "index.db")) as db:
            return seconds, db.execute("SELECT count(*) FROM programs WHERE name = 'echo'").fetchone()[0], used


def bursts(rounds):
    results = defaultdict(list)
    with exclusive() as lock:
        for _ in range(rounds):
            for name in WITNESSES:
                results[name].append(burst(name, lock))
    plain = statistics.median(seconds for seconds, *_ in results["no sensor"])
    for name, runs in results.items():
        times, counts, used = zip(*runs, strict=True)
        seconds, cpu = statistics.median(times), statistics.median(used)
        sealed = f"; at least {min(counts):,} of {COMMANDS:,} sealed; {cpu:.1f} s of CPU" if WITNESSES[name] else ""
        print(f"{name}: {seconds:.2f} s, {seconds / plain:.2f} times{sealed}")


def prepare_install(folder, _):
    fill = ["npm", "install", "--cache", folder / "cache", "--prefix", folder, "--ignore-scripts", "--no-audit"]
    fill.append("--omit-lockfile-registry-resolved=false")  # offline, npm finds a package by its address
    subprocess.run([*fill, *PACKAGES.split()], check=True, capture_output=True)
    shutil.rmtree(folder / "node_modules")
    return f"cp {folder}/package*.json . && {NPM.format(folder)} ci && touch done"


def prepare_build(folder, opens):
    for number in range(opens // 2):
        (source := folder / f"src/{number // 50}/{number}.py").parent.mkdir(parents=True, exist_ok=True)
        source.write_text(f"def f(x):\n    return x + {number}\n")
    (folder / "build.py").write_text(BUILD)
    return f"python3 {folder}/build.py {folder}/src && touch done"


WORK = {"install": prepare_install, "build": prepare_build}


def size_of(store):
    """The pages in use, since a write-ahead log and free pages come and go."""
    total = 0
    for path in store.glob("*.db"):
        with closing(sqlite3.connect(path)) as db:
            pages, free, size = (
                db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "freelist_count", "page_size")
            )
            total += (pages - free) * size
    return total


def timed(agent, home, command):
    """The seconds of one call, which starts in an empty folder with nothing waiting to be written to disk."""
    shutil.rmtree(home / "work", ignore_errors=True)
    os.sync()
    began = time.perf_counter()
    agent.call(f"mkdir work && cd work && {command}")
    seconds = time.perf_counter() - began
    assert (home / "work/done").exists(), f"it failed: {command}"
    return seconds


def timed_alone(command, folder):
    with scratch_sentinel(folder) as unwatched, ExitStack() as running:
        return timed(Agent(unwatched.home, running), unwatched.home, command)


def two_pairs(command, folder, control):
    """Runs the command without Sentinel, twice with it, and without it again, so that a drift cancels out.

    Returns the pairs of seconds, and Sentinel's CPU seconds for a run, the bytes added, the rows and the shortfalls.
    """
    with scratch_sentinel(folder) as sentinel, ExitStack() as running:
        sentinel.scan()
        before, first = size_of(sentinel.store), timed_alone(command, folder)
        if control:
            second, third, last = (timed_alone(command, folder) for _ in range(3))
            return [(first, second), (last, third)], None
        with sentinel.daemon("--sensor", "ebpf") as daemon:
            agent = Agent(sentinel.home, running)
            agent.call("true")
            sentinel.scan()  # the daemon has now finished starting
            used = cpu_seconds(daemon)
            second, third = (timed(agent, sentinel.home, command) for _ in range(2))
            sentinel.scan()
            used = cpu_seconds(daemon) - used
            stop(daemon)
        last = timed_alone(command, folder)
        rows, shortfalls = footprint(sentinel)
        return [(first, second), (last, third)], (
            used / 2,
            size_of(sentinel.store) - before,
            len(rows) // 2,
            shortfalls,
        )


def interval(ratios):
    """The narrowest range of the sorted ratios that holds their true median with 90% confidence, by the sign test."""
    count, tail, left_out = len(ratios), 0, -1
    while (tail := tail + math.comb(count, left_out + 1) / 2**count) <= 0.05:
        left_out += 1
    return f"90% interval {ratios[left_out]:.3f} to {ratios[-1 - left_out]:.3f}" if left_out >= 0 else "too few to tell"


def files(options):
    with tempfile.TemporaryDirectory(prefix="sentinel-bench-", dir=options.folder) as folder:
        for name in options.work:
            command = WORK[name](Path(folder), options.opens)
            subprocess.run(["chown", "-R", USER, folder], check=True)
            with exclusive():
                rounds = [two_pairs(command, options.folder, options.control) for _ in range(options.file_rounds)]
            pairs = [pair for two, _ in rounds for pair in two]
            ratios = sorted(sensed / plain for plain, sensed in pairs)
            plain, sensed = map(statistics.median, zip(*pairs, strict=True))
            print(f"{name}: {plain:.2f} s alone, {sensed:.2f} s {'alone again' if options.control else 'with eBPF'}")
            print(f"  median ratio of {len(ratios)} pairs: {statistics.median(ratios):.3f}; {interval(ratios)}")
            print("  ratios:", *(f"{ratio:.3f}" for ratio in ratios))
            if not options.control:
                used, added, rows, shortfalls = zip(*(costs for _, costs in rounds), strict=True)
                print(
                    f"  Sentinel's processes take {statistics.median(used):.2f} s of CPU; two runs add at most"
                    f" {max(added) / 1e6:.2f} MB; {max(rows)} rows; incomplete in {sum(map(bool, shortfalls))} rounds"
                )


def cleaner(seconds):
    """A line is written every 7 ms. One that is still in the file 10 ms after it was written must be sealed."""
    with exclusive(), scratch_sentinel() as sentinel, sentinel.daemon("--sensor") as daemon:
        session, lasting, recent = sentinel.home.session("ls"), [], []
        sentinel.scan()
        with sentinel.shell(f"while :; do : > {session.path}; sleep 0.1; done"):
            end = time.monotonic() + seconds
            while time.monotonic() < end:
                recent.append((b'"uuid":"%s"' % session.reply("Working.").encode(), time.monotonic()))
                time.sleep(0.007)
                moment, held = time.monotonic(), session.path.read_bytes()
                lasting += [line for line, written in recent if moment - written >= 0.01 and line in held]
                recent = [each for each in recent if moment - each[1] < 0.01]
        kinds = Counter(finding["kind"] for finding in sentinel.scan())
        sealed = b"".join(sentinel.restored().values())
        stop(daemon)
    print(f"cleaner: {sum(line not in sealed for line in lasting)} of {len(lasting):,} lines lost; findings: {kinds}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--file-rounds", type=int, default=10, help="of two pairs of runs each")
    parser.add_argument("--work", nargs="+", choices=WORK, default=list(WORK))
    parser.add_argument("--folder", default="/dev/shm", help="where they work; a tmpfs has none of a disk's noise")
    parser.add_argument("--control", action="store_true", help="run both sides without Sentinel, to show the noise")
    parser.add_argument("--opens", type=int, default=100_000)
    parser.add_argument("--cleaner-seconds", type=int, default=60)
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    if arguments.rounds:
        bursts(arguments.rounds)
    if arguments.file_rounds:
        files(arguments)
    if arguments.cleaner_seconds:
        cleaner(arguments.cleaner_seconds)
