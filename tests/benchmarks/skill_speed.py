"""Times learning, listing and the hook on a home of passing sessions. docs/performance.md has the figures."""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

from tests.benchmarks.transcripts import Transcripts
from tests.memory.skills.working import FIX, Worker
from tests.program import Sentinel
from tests.simulator import Home


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=600)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="sentinel-bench-") as folder:
        (scratch := Path(folder)).chmod(0o755)
        sentinel, text, size = Sentinel(scratch, home := Home(scratch / "home")), Transcripts(), 0
        for number in range(options.sessions):
            worker = Worker(project=f"/work/project{number // 3}")
            for each in range(20):
                worker.read(f"module{each}.py", text.excerpt(8000))
            size += home.write(worker.name, worker.solve().written).stat().st_size
        subprocess.run(sentinel.command("scan", "--home", home.path), env=sentinel.env, stdout=subprocess.DEVNULL)

        def timed(label, *command, feed=""):
            began, before = time.perf_counter(), sum(os.times()[2:4])
            done = subprocess.run(
                sentinel.command(*command), env=sentinel.env, input=feed, capture_output=True, text=True
            )
            print(f"{label}: {time.perf_counter() - began:.2f} s, {sum(os.times()[2:4]) - before:.2f} s of CPU")
            return done.stdout

        print(f"{options.sessions} sessions, {size / 1e6:.0f} MB")
        event = {"hook_event_name": "UserPromptSubmit", "session_id": "a", "cwd": "/work/project0", "prompt": "mean"}
        timed("The first memory skills", "memory skills")
        skills = [json.loads(line) for line in timed("The next", "memory skills", "--json").splitlines()]
        timed("The hook, with no approved skill", "memory hook", feed=json.dumps(event))
        (passphrase := scratch / "passphrase").write_text("for the benchmark\n")
        skill = next(each["id"] for each in skills if each["repository"] == event["cwd"])
        sentinel.rows("memory approve", skill, "--passphrase-file", passphrase)
        assert FIX in timed("The hook, delivering", "memory hook", feed=json.dumps(event))


if __name__ == "__main__":
    main()
