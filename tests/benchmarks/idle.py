"""What a daemon costs while nothing happens, with all its processes."""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import closing, nullcontext
from pathlib import Path

import psutil

from sentinel.ledger.reader import Reader
from tests.benchmarks.scan import MB, measure, typical
from tests.benchmarks.transcripts import Transcripts
from tests.program import Sentinel
from tests.rig.container import booted
from tests.rig.debian import USERS, VENV
from tests.rig.keeper import REPOSITORY
from tests.simulator import Home, backdate

ENTRY = 150  # bytes that the ledger's tables add to a body, and the index


def processor_seconds(process):
    """By each one's own clock (see clock_getcpuclockid(3)), since ticks are too coarse. Ended children count too."""
    family = [process, *process.children(recursive=True)]
    return sum(time.clock_gettime(~each.pid << 3 | 2) + sum(each.cpu_times()[2:4]) for each in family)


def stored(store):
    """Files grow a page at a time, so this counts what is put in them."""
    with closing(Reader.open(store)) as ledger:
        return ledger.db.execute(f"SELECT sum(2 * size + {ENTRY}) FROM entries").fetchone()[0]


def fill(home, owner, files):
    Transcripts().fill(home, files * 2000, files)
    for path in (home / ".claude", *(home / ".claude").rglob("*")):
        os.chown(path, owner, -1)
        backdate(path, 3)


def open_agent(sentinel):
    """Connects Claude Code, and starts a program of that name which waits, as an agent does for its next prompt."""
    assert sentinel("connect", "--home", sentinel.home.path, "--agent", "claude-code").returncode == 0
    return sentinel.shell(f"exec {shutil.copy(shutil.which('sleep'), sentinel.scratch / 'claude')} infinity")


def watch(options, used, resident):
    """`used` and `resident` give seconds and bytes, by the name of each part."""
    before, seconds = used(), options.minutes * 60
    time.sleep(seconds)
    shares, memory = {name: (now - before.get(name, 0)) / seconds for name, now in used().items()}, resident()
    print(f"{options.files:,} files, {len(psutil.pids())} processes on the host.")
    for name, share in shares.items():
        print(f"{name}: {share:.3%} of a core, {memory[name] / MB:.1f} MB resident.")
    print(f"In all: {sum(shares.values()):.3%} of a core, {sum(memory.values()) / MB:.1f} MB resident.", flush=True)


def at_the_user_level(scratch, options):
    home = Home(scratch / "home")
    sentinel = Sentinel(scratch, home)
    fill(home.path, home.owner, options.files)
    measure(sentinel.command("scan", "--home", home.path), sentinel.env)
    with sentinel.daemon() as daemon, open_agent(sentinel) if options.agent else nullcontext():
        process = psutil.Process(daemon.pid)

        def resident():
            return {"sentinel": sum(each.memory_info().rss for each in (process, *process.children(recursive=True)))}

        time.sleep(options.warm_minutes * 60)
        while process.children():  # on a busy machine the verify, and the round after it, take minutes
            time.sleep(70)
        size = stored(sentinel.store)
        watch(options, lambda: {"sentinel": processor_seconds(process)}, resident)
        print(f"The store grows by {(stored(sentinel.store) - size) / options.minutes * 1440 / MB:.2f} MB a day.")
        print(f"`status` takes {typical(sentinel.command('status'), sentinel.env):.2f} s.")
        before = sum(os.times()[2:4])
        sentinel("verify")
        print(f"A `verify` each day adds {(sum(os.times()[2:4]) - before) / 86400:.4%}.")


def at_the_isolated_level(scratch, options):
    """Each kind of unit has a slice, which also counts the processes that come and go."""
    build = [sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={scratch}"]
    subprocess.run(build, cwd=REPOSITORY, check=True, capture_output=True)
    with booted(scratch, next(scratch.glob("*.whl"))) as box:
        fill(box / "/home/dev", USERS["dev"], options.files)
        box.sh(f"{VENV}/bin/sentinel install --isolated --user dev")
        units = box / "/sys/fs/cgroup/system.slice"

        def each_slice(read):
            found = sorted(units.glob("system-sentinel*.slice"))
            return {each.stem.removeprefix("system-").replace("\\x2d", "-"): read(each) for each in found}

        def used(group):
            return int((group / "cpu.stat").read_text().split()[1]) / 1e6

        def resident(group):
            pids = box.sh(f"find '/sys/fs/cgroup/system.slice/{group.name}' -name cgroup.procs -exec cat {{}} +").stdout
            pages = (int((box / f"/proc/{pid}/statm").read_text().split()[1]) for pid in pids.split())
            return sum(pages) * resource.getpagesize()

        time.sleep(options.warm_minutes * 60)
        watch(options, lambda: each_slice(used), lambda: each_slice(resident))
        print("Host evidence:", *box.rows("status")[0]["live_host_evidence"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=10_000)
    parser.add_argument("--warm-minutes", type=float, default=12, help="until the first scheduled verify is over")
    parser.add_argument("--minutes", type=float, default=10, help="as long as a rescan's interval, to hold one")
    parser.add_argument("--agent", action="store_true", help="with an agent open and connected, at the user level")
    parser.add_argument("--isolated", action="store_true", help="installed in the test container; needs root")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="sentinel-bench-") as folder:
        (scratch := Path(folder)).chmod(0o755)
        (at_the_isolated_level if options.isolated else at_the_user_level)(scratch, options)


if __name__ == "__main__":
    main()
