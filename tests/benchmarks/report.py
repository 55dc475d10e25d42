"""Times the commands of an investigation on a long session and on a tenth of it, and its report in Chromium."""

import argparse
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from tests.benchmarks.scan import MB, measure
from tests.browser import chromium
from tests.program import Sentinel
from tests.simulator import Home
from tests.staging import UID, Stage

FORMATS = ("csv", "timesketch", "ocsf", "sqlite", "bundle")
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


def costs(sentinel, calls):
    """A line for each command. With a daemon, the memory is still that of the command's own processes."""
    page, out = sentinel.scratch / "report.html", sentinel.scratch / "out"
    written = {"report": ("report", "last", "--out", page)}
    written |= {form: ("export", "last", "--format", form, "--out", f"{out}.{form}") for form in FORMATS}
    others = {name: (name, "last") for name in ("show", "diff", "timeline")} | {"verify": ("verify", f"{out}.bundle")}

    def show(label, arguments):
        cost = measure(sentinel.command(*arguments), sentinel.env)
        print(f"{calls:7,} calls  {label:22} {cost.seconds:6.1f} s {cost.memory / MB:5.0f} MB", flush=True)

    for label, arguments in (written | others).items():
        show(label, arguments)
    with sentinel.daemon():
        for label in ("report", "csv"):
            show(f"{label}, with a daemon", written[label])
    return page


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=50_000)
    parser.add_argument("--keep", type=Path, help="copy the report here")
    options = parser.parse_args()
    for calls in (options.calls // 10, options.calls):
        with tempfile.TemporaryDirectory(prefix="sentinel-bench-") as folder:
            scratch = Path(folder)
            scratch.chmod(0o755)
            sentinel = Sentinel(scratch, home := Home(scratch / "home"))
            stage(sentinel, home, calls)
            page = costs(sentinel, calls)
            with chromium() as browser:
                opened, filtered = zip(*(opening(browser, page) for _ in range(5)), strict=True)
            print(
                f"The report has {page.stat().st_size / MB:.1f} MB. A filter takes {statistics.median(filtered):.2f} s."
            )
            print(f"It opens in {statistics.median(opened):.2f} s (at worst {max(opened):.2f} s; the target is 2 s).")
            if options.keep:
                shutil.copy(page, options.keep)


if __name__ == "__main__":
    main()
