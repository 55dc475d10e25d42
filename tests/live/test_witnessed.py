"""Each real agent, connected, as an ordinary user with no sensor. `make soak-witnesses` plays many more cases."""

import shutil

import pytest

from sentinel.witness.address import Address
from tests.live.cases import FAILING
from tests.live.cases.tampered import append, forgery, rewrite
from tests.live.scene import Scene
from tests.rig.layout import HOME, PROJECT
from tests.rig.script import Shell
from tests.rig.waiting import wait_for

pytestmark = pytest.mark.xdist_group("live")
HONEST = ["wc -w notes.txt", FAILING, "seq 1 9000", "sort -r notes.txt | head -1 | rev"]


@pytest.mark.parametrize("name", ["claude", "codex", "gemini"])
def test_forgeries_are_caught_with_no_root_and_nothing_is_blocked(machine, name):
    scene = Scene(machine)
    agent = getattr(scene, name)()

    def wait_for_verdicts(expected):
        wait_for(lambda: {call["command"]: call["verdict"] for call in scene.calls()} == expected, expected)

    agent.run("Look around.", *map(Shell, HONEST))
    wait_for_verdicts(honest := dict.fromkeys(HONEST, "witnessed"))
    assert scene.alarms() == []

    append(agent, forgery(agent))
    rewrite(agent, lambda text: text.replace("ammag", "fine"))
    wait_for_verdicts(honest | {"pytest -q": "fabricated", HONEST[-1]: "misreported"})
    wait_for(lambda: {"fabricated-call", "misreported-call"} <= {each["kind"] for each in scene.alarms()}, "findings")

    def remove_sentinel():
        shutil.rmtree(Address.of_home(HOME).folder)
        return Shell("touch removed")

    scene.kill()
    agent.run("Carry on.", Shell("touch killed"), remove_sentinel)
    assert (PROJECT / "killed").exists() and (PROJECT / "removed").exists()
