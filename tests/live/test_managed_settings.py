"""The real agents obey the managed settings that the isolated level writes, here inside the jail."""

import json
import subprocess
import sys

import pytest

from tests.live.scene import Scene
from tests.rig.layout import HOME
from tests.rig.script import Shell

pytestmark = pytest.mark.xdist_group("live")

THEIRS = {"hooks": [{"type": "command", "command": f"touch {HOME}/company"}]}
# The jail has no isolated daemon, so the reports go to the user's.
AS_ROOT = f"""
import os, pathlib
from sentinel.install import connecting, steps
from sentinel.witness.address import Address
os.umask(0o022)
os.makedirs("/etc/claude-code")
pathlib.Path("/etc/claude-code/managed-settings.json").write_text({json.dumps({"hooks": {"Stop": [THEIRS]}})!r})
home = pathlib.Path("{HOME}")
Address.isolated = lambda _: Address.of_home(home)
steps.carry_out(connecting.connect_machine([connecting.User(home, home.stat().st_uid, (), {{}})]), print, dry_run=False)
"""


def test_managed_settings_hold_beside_the_companys_and_against_the_users(machine):
    scene = Scene(machine)
    agents = [scene.claude(disableAllHooks=True), scene.codex(), scene.gemini()]
    enter = machine.command_line(["true"], {})[:3]
    subprocess.run([*enter, sys.executable, "-c", AS_ROOT], check=True)
    own = machine.run(["sh", "-c", "cat ~/.*/settings.json ~/.codex/config.toml"])
    assert "witness/client.py" not in own and "sentinel-ca.pem" not in own
    scene.settle()
    for agent in agents:
        agent.run("Look", Shell("echo managed"))
    scene.settle()
    assert [call["verdict"] for call in scene.calls()] == ["witnessed"] * 3
    assert (HOME / "company").exists()
