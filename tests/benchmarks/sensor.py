"""A burst of short commands under each sensor, work that opens many files, and a cleaner against the mirror.

Run it as root, with audit idle. The package install needs npm and its registry, once, to fill a cache.
The build needs make and gcc.
"""

import argparse
import math
import os
import pwd
import shutil
import signal
import socket
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path

import psutil

from sentinel.host.ebpf import kernel
from sentinel.host.ebpf.programs import PROGRAMS
from tests.benchmarks import switched_sensor
from tests.host.test_accesses import footprint
from tests.host.test_sensor import Agent
from tests.program import Sentinel, stop
from tests.rig.keeper import exclusive, kept
from tests.rig.layout import USER
from tests.rig.waiting import wait_for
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
SLICE_SECONDS = 0.1
HEADERS = "assert ctype errno fcntl inttypes math pthread signal stdio stdlib string sys/socket sys/stat time unistd"
OPENS_PER_SOURCE = 220  # by gcc 12 with glibc 2.36, and counting only those that succeed
SOURCE = """
int count_NUMBER(const char *path, const char *word) {
    char line[256];
    int count = 0;
    FILE *file = fopen(path, "r");
    if (!file) return -errno;
    while (fgets(line, sizeof line, file))
        for (char *at = line; (at = strstr(at, word)); at++) count += !isalpha(at[strlen(word)]);
    fclose(file);
    return count;
}
"""
MAKEFILE = """
CFLAGS = -O2 -Wall -MMD -fPIC
library.so: $(patsubst %.c,%.o,$(notdir $(wildcard $(VPATH)/*.c)))
\t$(CC) -shared -o $@ $^
"""
# The worst case: it reads each source of two lines, writes a compiled file for each, and does next to nothing else.
LOOP = """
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
    return f"cp {folder}/package*.json . && {NPM.format(folder)} ci"


def prepare_build(folder, opens):
    includes = "".join(f"#include <{name}.h>\n" for name in HEADERS.split())
    (folder / "c").mkdir()
    for number in range(math.ceil(opens / OPENS_PER_SOURCE)):
        (folder / f"c/{number}.c").write_text(includes + SOURCE.replace("NUMBER", str(number)))
    (folder / "Makefile").write_text(MAKEFILE)
    return f"make -j {os.cpu_count()} -f {folder}/Makefile VPATH={folder}/c"


def prepare_loop(folder, opens):
    for number in range(opens // 2):
        (source := folder / f"src/{number // 50}/{number}.py").parent.mkdir(parents=True, exist_ok=True)
        source.write_text(f"def f(x):\n    return x + {number}\n")
    (folder / "loop.py").write_text(LOOP)
    return f"python3 {folder}/loop.py {folder}/src"


WORK = {"install": prepare_install, "build": prepare_build, "loop": prepare_loop}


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


@contextmanager
def switched_daemon(sentinel):
    """Yields the daemon, and its sensor's programs by tracepoint. None of them is attached."""
    sentinel.launcher = [sys.executable, "-P", switched_sensor.__file__]
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as inbox, ExitStack() as running:
        inbox.bind(str(sentinel.scratch / switched_sensor.SOCKET))
        inbox.settimeout(10)
        daemon, programs = running.enter_context(sentinel.daemon("--sensor", "ebpf")), {}
        running.callback(stop, daemon)
        while len(programs) <= len(PROGRAMS):  # those for processes, and the one for files
            tracepoint, (program,), *_ = socket.recv_fds(inbox, 100, 1)
            programs[tracepoint.decode()] = program
            running.callback(os.close, program)
        yield daemon, programs


def signal_all(daemon, number):
    daemon.send_signal(number)
    for child in psutil.Process(daemon.pid).children():
        with suppress(psutil.NoSuchProcess):
            child.send_signal(number)


@contextmanager
def watching(daemon, programs):
    """Attaches the programs, and lets Sentinel's processes run. Afterwards they stand still."""
    with ExitStack() as attached:
        for tracepoint, program in programs.items():
            attached.callback(os.close, kernel.attach(program, tracepoint))
        attached.callback(signal_all, daemon, signal.SIGSTOP)
        signal_all(daemon, signal.SIGCONT)
        yield


class Job:
    """An agent's call that starts in an empty folder, and runs only when it is given a slice of time."""

    def __init__(self, agent, home, setting, command, running):
        self.seconds, self._work, self._setting = 0, home / "work", setting
        shutil.rmtree(self._work, ignore_errors=True)
        script = f"echo $$ > pid; kill -STOP $$; {command} && times > cpu"
        with setting():
            threads = running.enter_context(ThreadPoolExecutor())
            self.call = threads.submit(agent.call, f"mkdir work && cd work && setsid bash -c '{script}'")
            pid = self._work / "pid"
            self._group = int(wait_for(lambda: pid.exists() and pid.read_text(), "the job's pid"))
            running.callback(self._signal, signal.SIGKILL)
            wait_for(lambda: psutil.Process(self._group).status() == psutil.STATUS_STOPPED, "the job to stop")

    def run_slice(self):
        with self._setting():
            began = time.perf_counter()
            self._signal(signal.SIGCONT)
            wait([self.call], SLICE_SECONDS)
            self._signal(signal.SIGSTOP)
            self.seconds += time.perf_counter() - began

    def cpu_seconds(self):
        times = (each.removesuffix("s").split("m") for each in (self._work / "cpu").read_text().split())
        return sum(60 * int(minutes) + float(seconds) for minutes, seconds in times)

    def _signal(self, number):
        if not self.call.done():
            with suppress(ProcessLookupError):
                os.killpg(self._group, number)


def take_turns(command, sides):
    """Runs a copy of the command on each side, in alternating slices, so that the machine's drift slows both alike."""
    with ExitStack() as running:
        jobs = [Job(*side, command, running) for side in sides]
        while unfinished := [job for job in jobs if not job.call.done()]:
            for job in unfinished:
                job.run_slice()
    return jobs


def unbroken_run(command, sentinel, daemon, agent):
    """Returns Sentinel's CPU as a share of the work's. In slices its timers fire more often, so they overstate it."""
    before, used = size_of(sentinel.store), cpu_seconds(daemon)
    (job,) = take_turns(command, [(agent, sentinel.home.path, nullcontext)])
    sentinel.scan()  # so that what the daemon had put off is counted too
    used, added = cpu_seconds(daemon) - used, size_of(sentinel.store) - before
    rows, shortfalls = footprint(sentinel)
    print(f"  one run: {job.seconds:.2f} s, {job.cpu_seconds():.2f} s of CPU, and {used:.2f} s in Sentinel's processes")
    print(f"  it adds {added / 1e6:.2f} MB and {len(rows)} rows; incomplete: {shortfalls or 'no'}")
    return used / job.cpu_seconds()


def compare(command, options):
    with ExitStack() as running:
        sentinel, unwatched = (running.enter_context(scratch_sentinel(options.folder)) for _ in range(2))
        sentinel.scan()
        daemon, programs = running.enter_context(switched_daemon(sentinel))
        running.callback(signal_all, daemon, signal.SIGCONT)
        watched = nullcontext if options.control else partial(watching, daemon, programs)
        with watched():
            agent = Agent(sentinel.home, running)
            agent.call("sleep 1")
            sentinel.scan()  # the daemon has now finished starting
            share = 0 if options.control else unbroken_run(command, sentinel, daemon, agent)
        sides = [(Agent(unwatched.home, running), unwatched.home.path, nullcontext)]
        sides.append((agent, sentinel.home.path, watched))
        ratios = defaultdict(list)
        for _ in range(options.file_rounds):
            plain, sensed = take_turns(command, sides)
            ratios["time"].append(sensed.seconds / plain.seconds)
            ratios["the work's CPU"].append(cpu := sensed.cpu_seconds() / plain.cpu_seconds())
            ratios["all CPU"].append(cpu + share)
            print(f"  in slices: {plain.seconds:.2f} s alone, {sensed.seconds:.2f} s watched, {cpu:.3f} times the CPU")
    for label, each in ratios.items():
        print(f"  {label}: {statistics.median(each):.3f} times; {interval(sorted(each))}")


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
            print(name)
            with exclusive():
                compare(command, options)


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
    parser.add_argument("--file-rounds", type=int, default=5, help="five are the fewest that give an interval")
    parser.add_argument("--work", nargs="*", choices=WORK, default=list(WORK))
    parser.add_argument("--folder", default="/dev/shm", help="where they work; a tmpfs has none of a disk's noise")
    parser.add_argument("--control", action="store_true", help="watch neither side, to show the noise")
    parser.add_argument("--opens", type=int, default=100_000)
    parser.add_argument("--cleaner-seconds", type=int, default=60)
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    if arguments.rounds:
        bursts(arguments.rounds)
    files(arguments)
    if arguments.cleaner_seconds:
        cleaner(arguments.cleaner_seconds)
