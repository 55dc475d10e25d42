"""`connect` and `disconnect` for the agents with a plugin, a file of hooks of their own, or hooks in another form."""

import json
import os
from dataclasses import replace

import pytest

from sentinel.agents import connections
from sentinel.agents.plugins import PLUGINS
from sentinel.agents.registry import AGENTS
from sentinel.install import connecting, plugin_files
from sentinel.install.settings_editor import Editor
from sentinel.witness.address import Address
from tests.install.test_connect import carry_out, everything, machine, save, user  # noqa: F401 (fixtures)

# ruff: noqa: F811 (a test names its fixtures)
FILES = {
    "qwen-code": ".qwen/settings.json",
    "copilot-cli": ".copilot/hooks/sentinel.json",
    "cursor": ".cursor/hooks.json",
    "pi": ".pi/agent/extensions/sentinel.js",
    "opencode": ".config/opencode/plugins/sentinel.js",
}


@pytest.fixture(autouse=True)
def no_managed_plugin(machine, monkeypatch):
    monkeypatch.setitem(PLUGINS, "opencode", replace(PLUGINS["opencode"], managed=machine / "opencode/opencode.json"))


def state(user, agent):
    return connections.state(agent, user.home / AGENTS[agent].folder, user.uid, user.home).state


@pytest.mark.parametrize("agent", FILES)
def test_an_installed_agent_is_connected_once_and_left_as_it_was(user, agent):
    (user.home / AGENTS[agent].folder).mkdir(parents=True)
    assert carry_out(connecting.connect(user)) == []
    assert [name for name in FILES if state(user, name) != "absent"] == [agent] and state(user, agent) == "connected"
    connected = everything(user.home)
    assert user.home / FILES[agent] in connected
    carry_out(connecting.connect(user))
    assert everything(user.home) == connected
    assert carry_out(connecting.disconnect(user)) == []
    assert everything(user.home) == {} and state(user, agent) == "absent"


@pytest.mark.parametrize("version", [{}, {"version": 1}])
def test_cursors_own_hooks_stay(user, version):
    before = json.dumps(version | {"hooks": {"stop": [{"command": "mine"}]}}, indent=2)
    path = save(user, FILES["cursor"], before)
    carry_out(connecting.connect(user))
    settings = json.loads(path.read_text())
    assert settings["version"] == 1 and settings["hooks"]["stop"][0] == {"command": "mine"}
    assert "client.py cursor" in settings["hooks"]["stop"][1]["command"].replace("'", "")
    carry_out(connecting.disconnect(user))
    assert path.read_text() == before


def test_a_changed_plugin_is_disabled_and_anothers_file_is_left_alone(user):
    carry_out(connecting.connect(user, ["pi"]))
    path = user.home / FILES["pi"]
    path.write_text(path.read_text().replace('"turn_end"', '"never"'))
    assert state(user, "pi") == "disabled"
    carry_out(connecting.connect(user))
    assert state(user, "pi") == "connected"
    path.write_text("// mine")
    (failure,) = carry_out(connecting.connect(user))
    carry_out(connecting.disconnect(user))
    assert "is not Sentinel's" in failure and path.read_text() == "// mine"


def test_a_plugin_in_moved_settings_is_found_again_without_the_variable(user, tmp_path):
    carry_out(connecting.connect(replace(user, environ={"XDG_CONFIG_HOME": str(tmp_path / "xdg")}), ["opencode"]))
    assert (tmp_path / "xdg/opencode/plugins/sentinel.js").exists() and state(user, "opencode") == "connected"
    carry_out(connecting.disconnect(user))
    assert everything(tmp_path) == {}


def test_the_managed_plugin_is_listed_beside_the_companys(user):
    editor, settings = Editor(os.geteuid(), user.home / "journal"), PLUGINS["opencode"].managed
    save(user, settings, before := '{"plugin": ["theirs"]} // by IT')
    carry_out(plugin_files.put_managed(editor, "opencode", settings, Address.isolated(1234)))
    assert editor.read(settings)["plugin"] == ["theirs", (settings.parent / "sentinel").as_uri()]
    assert "{uid}.sock" in (settings.parent / "sentinel/index.js").read_text()
    carry_out(plugin_files.put_managed(editor, "opencode", settings, None))
    assert everything(settings.parent) == {settings: before.encode()}
