"""The time that one `scan` takes to judge reported calls, in one long session. It should grow in proportion."""

import resource
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from sentinel.ledger.writer import Writer
from sentinel.model.witness import Listening
from tests.detect.calls.test_witnessed import Reporting
from tests.program import Sentinel
from tests.simulator import Home
from tests.staging import Stage


def measure(count):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        home = Home(Path(folder) / "home")
        sentinel, stage, records = Sentinel(Path(folder), home), Stage(home), []
        stage.now = int(time.time()) - 7 * count
        agent = Reporting(stage, records)
        sentinel.scan()
        agent.seal(Listening(agent.now(), ("hook",)))
        for number in range(count):
            agent.use("make test", f"{number} passed")
        with closing(Writer.open(sentinel.store)) as writer:
            writer.append(records)
            writer.flush()
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        sentinel.scan()
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        witnessed = sentinel.status()["shell_calls"]["witnessed"]
        print(f"{count:,} calls: {seconds:.1f} s of processor time, {witnessed:,} witnessed")


if __name__ == "__main__":
    for each in sys.argv[1:] or (5000, 20000):
        measure(int(each))
