"""What a witness adds to each call of the real agents, in time and in the store. It needs root and the rig."""

import argparse
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from queue import SimpleQueue
from statistics import median

from sentinel.agents.connections import CONNECTIONS
from sentinel.install.settings_editor import with_hooks
from sentinel.ledger.reader import Reader
from sentinel.model.entries import Kind
from sentinel.witness.address import Address
from tests.benchmarks.idle import ENTRY
from tests.rig.agents import Claude, Codex, Gemini
from tests.rig.layout import HOME
from tests.rig.machine import TIMEOUT_SECONDS, fresh_machine
from tests.rig.script import Say, Shell
from tests.rig.waiting import wait_for

SENTINEL = str(Path(sys.executable).with_name("sentinel"))
STORE = HOME / "store"
AGENTS = {"claude-code": Claude, "codex": Codex, "gemini-cli": Gemini}
SETTLING_SECONDS = 0.2  # for the daemon to finish with the session before


class Session:
    """A running agent whose model answers only when it is this session's turn."""

    def __init__(self, agent, pool, calls):
        self.seconds = []  # from each answer of the model to the next request, which holds the call and all its hooks
        self._answers, self._requests = SimpleQueue(), SimpleQueue()
        self._run = pool.submit(agent.run, "Count.", *[self._turn] * (calls + 2))
        self._requests.get(timeout=TIMEOUT_SECONDS)
        self.call()  # the first also starts the agent's shell
        self.seconds.clear()

    def call(self):
        began = time.perf_counter()
        self._answers.put(Shell(f"echo call {len(self.seconds)}"))
        self.seconds.append(self._requests.get(timeout=TIMEOUT_SECONDS) - began)

    def end(self):
        self._answers.put(Say("Done."))
        self._run.result()

    def _turn(self):
        self._requests.put(time.perf_counter())
        return self._answers.get(timeout=TIMEOUT_SECONDS)


def unconnected(name, machine, folder):
    """An agent that `connect` will not reach. Only Claude Code reads its settings again while it runs."""
    return Claude(machine, config_dir=HOME / folder) if name == "claude-code" else AGENTS[name](machine)


def with_empty_hooks(name, machine):
    """Shows the agent's own work of starting hooks, which no client can save."""
    agent, hooks = unconnected(name, machine, "floor"), CONNECTIONS[name].hooks
    path = agent.folder.parent / hooks.file
    path.write_text(with_hooks(re.compile("^true$"), hooks.events, "true", hooks.timeout)(path.read_text()))
    return agent


def measure(name, calls, rounds):
    """The sessions take turns, so that a drift in the machine's speed affects all alike. The daemon mirrors each."""
    with ThreadPoolExecutor() as pool, fresh_machine() as machine:
        daemon, count = machine.start([SENTINEL, "run", "--store", STORE]), calls * rounds
        wait_for((STORE / "daemon.sock").exists, "the daemon")
        sessions = {"alone": Session(unconnected(name, machine, "alone"), pool, count)}
        if not CONNECTIONS[name].exporter:
            sessions["floor"] = Session(with_empty_hooks(name, machine), pool, count)
        agent = AGENTS[name](machine)
        machine.run([SENTINEL, "connect", "--agent", name])
        wait_for(Address.of_home(HOME).socket.exists, "the daemon to listen")
        sessions["witnessed"] = Session(agent, pool, count)
        for session in [*sessions.values()] * rounds:
            time.sleep(SETTLING_SECONDS)
            for _ in range(calls):
                session.call()
        for session in sessions.values():
            session.end()
        daemon.terminate()
        daemon.wait()
        with closing(Reader.open(STORE)) as ledger:
            sizes = [size + ENTRY for _, _, size in ledger.kept_before(Kind.WITNESS, sys.maxsize)]
    assert len(sizes) >= count, "the calls were not reported"
    ms = {kind: median(session.seconds) * 1000 for kind, session in sessions.items()}
    print(
        f"{name}: {ms['alone']:.0f} ms a call alone and {ms['witnessed']:.0f} ms witnessed,"
        f" so {ms['witnessed'] - ms['alone']:+.0f} ms."
        f" {len(sizes) / count:.1f} entries and {sum(sizes) / count:,.0f} bytes of the ledger a call."
        + (f" Hooks that only run `true` add {ms['floor'] - ms['alone']:.0f} ms." if "floor" in ms else "")
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agent", choices=AGENTS, action="append")
    parser.add_argument("--calls", type=int, default=10, help="that a session makes in its turn")
    parser.add_argument("--rounds", type=int, default=8, help="in each, every session has one turn")
    options = parser.parse_args()
    for name in options.agent or AGENTS:
        measure(name, options.calls, options.rounds)


if __name__ == "__main__":
    main()
