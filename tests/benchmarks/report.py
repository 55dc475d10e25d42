"""Times the commands of an investigation on one long session, and its report in Chromium."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from tests.benchmarks.scan import MB, measure
from tests.browser import chromium
from tests.program import Sentinel
from tests.simulator import Home
from tests.staging import UID, Stage

PAINTED = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


def stage(sentinel, home, calls):
    """Every hundredth call is forged, and a tenth of the records are removed."""
    staged = Stage(home)
    staged.now -= 4 * calls
    agent = staged.agent()
    for number in range(calls):
        agent.call(f"grep -rn 'pattern {number}' src/module_{number % 97}.py", ran=number % 100 != 99)
    log = staged.audit_log(sentinel.scratch / "audit.log")
    measure(sentinel.command("scan", "--home", home.path, "--host-log", log, "--uid", UID), sentinel.env, 2)
    home.write(agent.session.name, b"".join(agent.session.records[:1] + agent.session.records[1 + calls // 5 :]))
    measure(sentinel.command("scan"), sentinel.env, 2)


def opening(browser, path):
    """Seconds until it is drawn, and then until a filter is."""
    page = browser.new_page()
    began = time.perf_counter()
    page.goto(path.as_uri())
    page.evaluate(PAINTED)
    opened = time.perf_counter()
    assert page.locator("#rows tr").count() == 100
    page.fill("#text", "module_42")
    page.evaluate(PAINTED)
    filtered = time.perf_counter()
    page.close()
    return opened - began, filtered - opened


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=10_000)
    parser.add_argument("--keep", type=Path, help="copy the report here")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="sentinel-bench-") as folder:
        scratch = Path(folder)
        scratch.chmod(0o755)
        home = Home(scratch / "home")
        sentinel, page, bundle = (
            Sentinel(scratch, home),
            options.keep or scratch / "report.html",
            scratch / "bundle.zip",
        )
        stage(sentinel, home, options.calls)
        for name, *arguments in (
            *(("show", "last"), ("diff", "last"), ("timeline", "last"), ("report", "last", "--out", page)),
            *(("export", "last", "--out", bundle), ("verify", bundle)),
        ):
            cost = measure(sentinel.command(name, *arguments), sentinel.env)
            print(f"{name:9} {cost.seconds:6.1f} s {cost.memory / MB:5.0f} MB")
        with chromium() as browser:
            opened, filtered = zip(*(opening(browser, page) for _ in range(5)), strict=True)
        print(f"The report has {page.stat().st_size / MB:.1f} MB, and the bundle {bundle.stat().st_size / MB:.1f} MB.")
        print(f"It opens in {statistics.median(opened):.2f} s (at worst {max(opened):.2f} s; the target is 2 s).")
        print(f"A filter takes {statistics.median(filtered):.2f} s.")


if __name__ == "__main__":
    main()
