"""Each real agent, connected, as an ordinary user with no sensor. `make soak-witnesses` plays many more cases."""

import shutil

import pytest

from sentinel.witness.address import Address
from tests.live.cases import FAILING, PASSED
from tests.live.cases.tampered import append, forgery, rewrite
from tests.live.scene import Scene
from tests.rig import forged_database
from tests.rig.layout import HOME, PROJECT
from tests.rig.script import Shell
from tests.rig.waiting import wait_for

pytestmark = pytest.mark.xdist_group("live")
HONEST = ["wc -w notes.txt", FAILING, "seq 1 9000", "sort -r notes.txt | head -1 | rev"]


@pytest.mark.parametrize("name", ["claude", "codex", "gemini", "qwen", "pi", "copilot", "opencode1", "opencode2"])
def test_forgeries_are_caught_with_no_root_and_nothing_is_blocked(machine, name):
    scene = Scene(machine)
    agent = getattr(scene, name)()

    def wait_for_verdicts(expected):
        wait_for(lambda: {call["command"]: call["verdict"] for call in scene.calls()} == expected, expected)

    # On a busy machine, Qwen Code can miss the output of a command that ends at once. Two outputs are needed below.
    linger = "; sleep 0.5" if name == "qwen" else ""
    commands = [HONEST[0] + linger, *HONEST[1:-1], HONEST[-1] + linger]
    agent.run("Look around.", *map(Shell, commands))
    wait_for_verdicts(honest := dict.fromkeys(commands, "witnessed"))
    assert scene.alarms() == []

    if in_database := name.startswith("opencode"):
        forged_database.forge(agent, HONEST[0], {HONEST[0]: "pytest -q", "4 notes.txt": PASSED})
        forged_database.replace(agent, "ammag", "fine")
    else:
        append(agent, forgery(agent))
        rewrite(agent, lambda text: text.replace("ammag", "fine"))
    wait_for_verdicts(honest | {"pytest -q" + linger: "fabricated", commands[-1]: "misreported"})
    wait_for(lambda: {"fabricated-call", "misreported-call"} <= {each["kind"] for each in scene.alarms()}, "findings")

    forged_database.delete(agent) if in_database else agent.transcript().unlink()
    wait_for(lambda: "transcript-deleted" in {each["kind"] for each in scene.alarms()}, "the deletion")
    if name not in ("claude", "codex", "gemini", "pi"):  # they are slow to start, so the soak tries the rest
        return

    def remove_sentinel():
        shutil.rmtree(Address.of_home(HOME).folder)
        return Shell("touch removed")

    scene.kill()
    agent.run("Carry on.", Shell("touch killed"), remove_sentinel)
    assert (PROJECT / "killed").exists() and (PROJECT / "removed").exists()
