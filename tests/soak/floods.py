"""How long a quiet session's records wait to be sealed, while another session in its project floods its own files."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from itertools import takewhile
from pathlib import Path

from sentinel.ledger.reader import Reader
from sentinel.model.entries import Kind
from tests.program import Sentinel
from tests.rig.waiting import PATIENCE_SECONDS, wait_for
from tests.simulator import Home

_PRELUDE = """
import itertools, os, sys
os.setuid(int(sys.argv[1]))
name = sys.argv[2]
os.makedirs(side := name.removesuffix(".jsonl") + "/tool-results")
def add(path, size):
    with open(path, "ab") as file:
        file.write(b'{"type":"progress","data":"%s"}\\n' % os.urandom(size // 2).hex().encode())
for n in itertools.count():
"""
FLOODS = {
    "none": "break",
    "small writes": "add(name, 100)",
    "large writes": "add(name, 1 << 20) if n < 1000 else sys.exit()",
    "many large files": "add(f'{side}/{n % 48}.txt', 4 << 20) if n < 240 else sys.exit()",
    "new files": "add(f'{side}/{n}.txt', 100)",
    "new files beside it": "add(name.replace('.jsonl', f'-{n}.jsonl'), 100)",
    "new folders": "os.mkdir(f'{side}/{n}'); add(f'{side}/{n}/a.txt', 100); n < 5000 or sys.exit()",
}


def waits(sentinel, flood, seconds):
    """The seconds from each append until a reader of the ledger sees it, and the same for a session begun last."""
    home, found = sentinel.home, []
    quiet, loud = home.session("ls"), home.session("ls")
    command = [sys.executable, "-c", f"{_PRELUDE}    {FLOODS[flood]}", str(home.owner), loud.path]
    with sentinel.daemon(), closing(Reader.open(sentinel.store)) as ledger:
        (stream,) = wait_for(lambda: [f.stream for f in ledger.files() if f.location.path == quiet.name], "the session")
        with subprocess.Popen(command) as flooding:
            try:
                end = time.monotonic() + seconds
                while time.monotonic() < end:
                    quiet.reply("Still here")
                    began, size = time.monotonic(), len(quiet.written)
                    while ledger.stream_end(stream)[2] < size and time.monotonic() - began < PATIENCE_SECONDS:
                        time.sleep(0.002)
                    found.append(time.monotonic() - began)
                    time.sleep(0.05)
                size = ledger.size()
                late, began = home.session("ls", project="/work/late"), time.monotonic()
                while not _is_found(ledger, late, size) and time.monotonic() - began < PATIENCE_SECONDS:
                    time.sleep(0.05)
                started = time.monotonic() - began
                assert flooding.poll() in (None, 0)
            finally:
                flooding.kill()
    return found, started


def _is_found(ledger, session, since):
    recent = takewhile(lambda entry: entry.number >= since, ledger.of_kind(Kind.FILE, newest_first=True))
    return any(session.id.encode() in entry.body for entry in recent)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("floods", nargs="*", default=list(FLOODS))
    parser.add_argument("--seconds", type=float, default=5)
    options, longest = parser.parse_args(), 0
    for flood in options.floods:
        with tempfile.TemporaryDirectory(prefix="sentinel-soak-") as folder:
            (scratch := Path(folder).resolve()).chmod(0o755)
            found, started = waits(Sentinel(scratch, Home(scratch / "home")), flood, options.seconds)
        median, longest = statistics.median(found), max(longest, started, *found)
        appends = f"{len(found):3} appends, median {median:.3f} s, longest {max(found):.3f} s"
        print(f"{flood:20} {appends}; a new session {started:.2f} s", flush=True)
    sys.exit("A session was starved." if longest > 5 else 0)


if __name__ == "__main__":
    main()
