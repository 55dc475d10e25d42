"""Times `sentinel erase` and an expiry on a large store. docs/performance.md has the figures."""

import argparse
import os
import tempfile
from pathlib import Path

from tests.benchmarks.scan import MB, measure, size_of
from tests.benchmarks.transcripts import Transcripts
from tests.program import Sentinel
from tests.simulator import Home, backdate

SECRET = "kQ7vXp2LmZ9rTw4NbY6cHs1D"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    size = parser.parse_args().megabytes * MB
    with tempfile.TemporaryDirectory(prefix="sentinel-bench-") as folder:
        (scratch := Path(folder)).chmod(0o755)
        sentinel = Sentinel(scratch, home := Home(scratch / "home"))
        Transcripts().fill(home.path, size)
        for number, path in enumerate(sorted(home.path.rglob("*"))):
            os.chown(path, home.owner, -1)
            backdate(path, 400 if number % 10 == 0 else 1)
        session = home.session(f"login {SECRET}")
        (scratch / "secret").write_text(SECRET)
        (scratch / "phrase").write_text("correct horse")
        erase = ("--yes", "--passphrase-file", scratch / "phrase")

        def run(title, name, *arguments):
            cost = measure(sentinel.command(name, *arguments), sentinel.env)
            figures = f"{cost.seconds:6.1f} s {cost.cpu_seconds:6.1f} s CPU {cost.memory / MB:5.0f} MB"
            print(f"{title:28}{figures}, ledger {size_of(sentinel.store, 'ledger.db') / MB:.0f} MB", flush=True)

        run("First scan", "scan", "--home", home.path)
        run("Search for a secret", "erase", "--secret-file", scratch / "secret", "--dry-run")
        run("Erase it", "erase", "--secret-file", scratch / "secret", *erase)
        run("Rebuild the index", "sessions")
        run("Erase a session", "erase", session.id, *erase)
        run("Rebuild the index", "sessions")
        sentinel.configure("[retention]\nmax_days = 365\n")
        run("Scan that expires a tenth", "scan")


if __name__ == "__main__":
    main()
