"""pi overwrites its command line, so only its own report says where `--session-dir` points."""

import pytest

from tests.live.scene import Scene
from tests.rig.layout import HOME
from tests.rig.script import Shell
from tests.rig.waiting import wait_for

pytestmark = pytest.mark.xdist_group("live")


def test_pi_is_followed_to_the_folder_on_its_command_line(machine):
    scene = Scene(machine)
    agent = scene.pi()
    agent.interactive = (*agent.interactive, "--session-dir", str(HOME / "elsewhere"))
    agent.run("Look around.", Shell("wc -w notes.txt"))
    wait_for(lambda: [call["verdict"] for call in scene.calls()] == ["witnessed"], "the call")
    assert len(list((HOME / "elsewhere").glob("*.jsonl"))) == 1
    assert scene.alarms() == []
