"""Times `sentinel memory check` and `memory guard` on a generated vault. docs/performance.md has the figures."""

import argparse
import contextlib
import random
import statistics
import subprocess
import sys
import tempfile
from datetime import date, timedelta
from pathlib import Path

from tests.benchmarks.scan import MB, measure, size_of
from tests.program import PROGRAM

TARGET_SECONDS = 10  # for 10,000 notes
ROUNDS = 5


def write_vault(root, count, dead_share):
    """Notes of about 2 KB, with properties, eight links (two to headings), a list, and in one of five a code block."""
    chance = random.Random(1)
    words = ["".join(chance.choices("aeioubcdfghklmnprst", k=chance.randint(2, 9))) for _ in range(5000)]

    def prose(length):
        return " ".join(chance.choices(words, k=length))

    days = [date(2026, 1, 1) + timedelta(number) for number in range(190)]
    titles = [f"{prose(3)} {number}" for number in range(count - len(days) - 1)]
    files = {f"01_Daily/{day}.md": f"Worked on [[{chance.choice(titles)}]]. {prose(50)}\n" for day in days}
    files["MEMORY.md"] = "# Memory\n\n" + "".join(f"- {day}: {prose(12)}\n" for day in days)
    for number, title in enumerate(titles):
        a, b, c, d, e, f, g, h = chance.choices(titles, k=8)
        if chance.random() < dead_share:
            b = f"x{b}"
        code = f'```sh\nif [[ -n "$name" ]]; then\n    echo {prose(8)}\nfi\n```\n\n' * (number % 5 == 0)
        files[f"Notes/{number % 100}/{title}.md"] = (
            f'---\naliases: [{prose(2)}]\nup: "[[{a}]]"\n---\n# {title}\n\n'
            f"{prose(60)} [[{b}]] `{prose(2)}` {prose(30)}\n\n"
            f"## Details\n\n- [[{c}|{prose(2)}]] {prose(15)}\n- [[{d}#Details]] {prose(15)}\n    - ![[{e}]]\n\n{code}"
            f"## Sources\n\n{prose(70)} [{prose(2)}]({f.replace(' ', '%20')}.md) [[{g}#Sources]] {prose(40)} [[{h}]]\n"
        )
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def report(label, command, env, status):
    costs = [measure([PROGRAM, "memory", *command], env, status) for _ in range(ROUNDS)]
    seconds, cpu = (statistics.median(getattr(each, name) for each in costs) for name in ("seconds", "cpu_seconds"))
    print(f"| {label} | {seconds:.2f} s | {cpu:.2f} s | {max(each.memory for each in costs) / MB:.0f} MB |", flush=True)
    return seconds


def time_guard(root, env):
    def git(*arguments):
        identity = ["-c", "user.name=dev", "-c", "user.email=dev@example.invalid", "-c", "gc.auto=0"]
        subprocess.run(["git", *identity, *arguments], env=env, check=True, capture_output=True)

    git("init")
    git("add", "--all")
    git("commit", "--message", "Notes")
    lines = (root / "MEMORY.md").read_text().splitlines(keepends=True)
    (root / "MEMORY.md").write_text("".join(lines[:-1]))
    git("add", "--all")
    report("`guard`, one entry removed", ["guard"], env, 0)
    git("rm", "-r", "Notes")
    report("`guard`, nearly every note deleted", ["guard", "--json"], env, 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--notes", type=int, default=10_000)
    count = parser.parse_args().notes
    print("| Command | Time | CPU | Memory |\n|---|---|---|---|")
    slowest = 0
    for label, share in (("no dead link", 0), ("a dead link in one note of five", 0.2)):
        with tempfile.TemporaryDirectory(prefix="sentinel-bench-") as folder:
            root, env = Path(folder, "vault"), {"HOME": folder, "PATH": "/usr/local/bin:/usr/bin:/bin"}
            write_vault(root, count, share)
            slowest = max(slowest, report(f"`check`, {label}", ["check", root], env, int(share > 0)))
            if share:
                size = size_of(root)
                with contextlib.chdir(root):
                    time_guard(root, env)
    print(f"{count:,} notes, {size / MB:.0f} MB; medians of {ROUNDS} runs")
    if count <= 10_000 and slowest >= TARGET_SECONDS:
        sys.exit(f"The check took longer than {TARGET_SECONDS} s.")


if __name__ == "__main__":
    main()
