"""What a witness adds to each call of the real agents, in time and in the store. It needs root and the rig."""

import argparse
import re
import sys
import time
from contextlib import closing
from itertools import pairwise
from pathlib import Path
from statistics import median

from sentinel.agents.connections import CONNECTIONS
from sentinel.install.agent_settings import with_hooks
from sentinel.ledger.reader import Reader
from sentinel.model.entries import Kind
from sentinel.witness.address import Address
from tests.benchmarks.idle import ENTRY
from tests.rig.agents import Claude, Codex, Gemini
from tests.rig.layout import HOME
from tests.rig.machine import fresh_machine
from tests.rig.script import Say, Shell
from tests.rig.waiting import wait_for

SENTINEL = str(Path(sys.executable).with_name("sentinel"))
STORE = HOME / "store"
AGENTS = {"claude-code": Claude, "codex": Codex, "gemini-cli": Gemini}


def seconds_of_calls(agent, calls, prompt):
    """From each answer of the model to the next request, which holds the call and all its hooks."""
    times = []

    def turn():
        times.append(time.perf_counter())
        return Shell(f"echo call {len(times)}") if len(times) <= calls else Say("Done.")

    agent.run(prompt, *[turn] * (calls + 1))
    return [later - earlier for earlier, later in pairwise(times)][1:]  # the first also starts the agent's shell


def seconds_with_empty_hooks(agent, name, calls, prompt):
    """The agent's own work of starting hooks, which no client can save."""
    hooks = CONNECTIONS[name].hooks
    settings = (path := agent.folder.parent / hooks.file).read_text()
    path.write_text(with_hooks(re.compile("^true$"), hooks.events, "true", hooks.timeout)(settings))
    seconds = seconds_of_calls(agent, calls, prompt)
    path.write_text(settings)
    return seconds


def measure(name, calls, rounds):
    """The daemon runs throughout, so that the difference is the witness's alone."""
    with fresh_machine() as machine:
        agent, alone, floor, witnessed = AGENTS[name](machine), [], [], []
        daemon = machine.start([SENTINEL, "run", "--store", STORE])
        wait_for((STORE / "daemon.sock").exists, "the daemon")
        for number in range(rounds):
            alone += seconds_of_calls(agent, calls, f"alone {number}")
            if not CONNECTIONS[name].exporter:
                floor += seconds_with_empty_hooks(agent, name, calls, f"floor {number}")
            machine.run([SENTINEL, "connect", "--agent", name])
            wait_for(Address.of_home(HOME).socket.exists, "the daemon to listen")
            witnessed += seconds_of_calls(agent, calls, f"witnessed {number}")
            machine.run([SENTINEL, "disconnect"])
        daemon.terminate()
        daemon.wait()
        with closing(Reader.open(STORE)) as ledger:
            sizes = [size + ENTRY for _, _, size in ledger.kept_before(Kind.WITNESS, sys.maxsize)]
    assert len(sizes) >= calls * rounds, "the calls were not reported"
    before, after, count = median(alone) * 1000, median(witnessed) * 1000, calls * rounds
    print(
        f"{name}: {before:.0f} ms a call alone and {after:.0f} ms witnessed, so {after - before:+.0f} ms."
        f" {len(sizes) / count:.1f} entries and {sum(sizes) / count:,.0f} bytes of the ledger a call."
        + (f" Hooks that only run `true` add {median(floor) * 1000 - before:.0f} ms." if floor else "")
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agent", choices=AGENTS, action="append")
    parser.add_argument("--calls", type=int, default=25, help="in each session")
    parser.add_argument("--rounds", type=int, default=3, help="each has one session of each kind")
    options = parser.parse_args()
    for name in options.agent or AGENTS:
        measure(name, options.calls, options.rounds)


if __name__ == "__main__":
    main()
