"""`make bench BENCH=memory`: what sealing a large vault and many projects costs a scan."""

import argparse
import shutil
import tempfile
from pathlib import Path

from tests.benchmarks.scan import MB, measure
from tests.benchmarks.vault import write_vault
from tests.program import Sentinel
from tests.simulator import Home


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--notes", type=int, default=10_000)
    parser.add_argument("--projects", type=int, default=200)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="sentinel-bench-") as folder:
        (scratch := Path(folder).resolve()).chmod(0o755)
        home = Home(scratch / "home")
        sentinel = Sentinel(scratch, home)

        def report(label, status=0):
            cost = measure(sentinel.command("scan", "--home", home.path), sentinel.env, status)
            print(
                f"| {label} | {cost.seconds:.1f} s | {cost.cpu_seconds:.1f} s | {cost.memory / MB:.0f} MB |", flush=True
            )

        for number in range(options.projects):
            home.write(f"src/{number}/CLAUDE.md", b"- Use tabs\n")
            home.session("ls", project=str(home / f"src/{number}"))
        with home.as_owner():
            write_vault(home / "vault", options.notes, 0)
        print("| Scan | Time | CPU | Memory |\n|---|---|---|---|")
        report(f"The first, of {options.projects:,} projects")
        assert sentinel("memory watch", home / "vault").returncode == 0
        report(f"After adding a vault of {options.notes:,} notes")
        report("With nothing changed")
        shutil.rmtree(home / "vault")
        report("After the vault is deleted", 1)


if __name__ == "__main__":
    main()
