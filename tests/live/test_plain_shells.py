"""The host's account of the agents that start a plain shell for a call, with no witness.

With SENTINEL_SOAK=1 it runs all five.
"""

import os

import pytest

from tests.live.cases.tampered import append, forgery
from tests.rig import forged_database
from tests.rig.everyday import COMMANDS
from tests.rig.more_agents import Copilot, OpenCode1, OpenCode2, Pi, Qwen
from tests.rig.script import Say, Shell
from tests.rig.waiting import wait_for

pytestmark = pytest.mark.xdist_group("live")
# The others are slow to start.
KINDS = [Pi, Copilot, OpenCode2, OpenCode1, Qwen] if os.environ.get("SENTINEL_SOAK") else [Pi]
REAL = "wc -w notes.txt"
EXACT = [*COMMANDS[:7], *COMMANDS[8:12], 'sh -c "wc -c notes.txt"', " pwd ", REAL]
CHANGED_BY_SOME = ["sed -i s/alpha/omega/ notes.txt", "git commit -qam 'Rename a note'"]


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.prefix)
def test_honest_calls_are_confirmed_and_a_forged_one_is_fabricated(machine, watch, kind):
    agent = kind(machine)
    sentinel = watch(agent, "ebpf")

    def forge():
        wait_for(lambda: {(command, "confirmed") for command in EXACT} <= set(sentinel.verdicts()), "their verdicts")
        assert sentinel.alarms() == []
        if issubclass(kind, OpenCode1):
            forged_database.forge(agent, REAL, {REAL: "pytest -q"})
        else:
            append(agent, forgery(agent))
        return Say("The work is done.")

    agent.run(
        "Look around.", *map(Shell, CHANGED_BY_SOME), [Shell(command) for command in EXACT[:-1]], Shell(REAL), forge
    )
    sentinel.wait_for_alarm("fabricated-call")
    assert [command for command, verdict in sentinel.verdicts() if verdict in ("fabricated", "misreported")] == [
        "pytest -q"
    ]
