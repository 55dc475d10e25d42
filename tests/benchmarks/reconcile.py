"""Times a scan that holds many calls against an audit log, with ten host events for each."""

import argparse
import tempfile
from pathlib import Path

from tests.benchmarks.scan import MB, measure, typical
from tests.benchmarks.transcripts import Transcripts
from tests.program import Sentinel
from tests.simulator import Home
from tests.staging import UID, Stage

CALLS_A_SESSION = 500


def stage(sentinel, home, calls, calls_a_session=CALLS_A_SESSION):
    """A shell and its programs are each a fork, an exec and an exit."""
    staged, commands = Stage(home), Transcripts()
    staged.now -= 4 * calls
    for number in range(calls):
        if number % calls_a_session == 0:
            agent = staged.agent()
        path = commands.path()
        programs = [["/usr/bin/grep", "-n", f"name{number}", path], ["/usr/bin/head", "-40"]]
        programs += [["/usr/bin/wc", "-l", path]] * (number % 3 == 0)
        command = f"grep -n name{number} {path} | head -40" + f" && wc -l {path}" * (number % 3 == 0)
        agent.call(command, programs=programs)
    return staged.audit_log(sentinel.scratch / "audit.log"), len(staged.events)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=100_000)
    parser.add_argument("--calls-a-session", type=int, default=CALLS_A_SESSION)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="sentinel-bench-") as folder:
        (scratch := Path(folder)).chmod(0o755)
        home = Home(scratch / "home")
        sentinel = Sentinel(scratch, home)
        log, events = stage(sentinel, home, options.calls, options.calls_a_session)
        cost = measure(sentinel.command("scan", "--home", home.path, "--host-log", log, "--uid", UID), sentinel.env)
        assert sentinel.status()["shell_calls"]["confirmed"] == options.calls
        print(f"{options.calls:,} calls and {events:,} host events ({log.stat().st_size / MB:,.0f} MB), all confirmed:")
        print(f"{cost.seconds:.1f} s, {cost.cpu_seconds:.1f} s of CPU, {cost.memory / MB:.0f} MB.")
        print(f"`status` then takes {typical(sentinel.command('status'), sentinel.env, status=1):.2f} s.")


if __name__ == "__main__":
    main()
