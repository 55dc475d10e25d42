"""`connect` and `disconnect`, on settings as people really keep them."""

import json
import os
import shutil
import ssl
import tomllib
from dataclasses import replace

import pytest

from sentinel.agents import connections
from sentinel.agents.connections import CONNECTIONS
from sentinel.install import connecting, json_edits, steps
from sentinel.install.connecting import User
from sentinel.witness.address import Address

CLAUDE, CODEX, GEMINI = ".claude/settings.json", ".codex/config.toml", ".gemini/settings.json"
AGENT_OF = {CLAUDE: "claude-code", CODEX: "codex", GEMINI: "gemini-cli"}
MINE = {"matcher": "Bash", "hooks": [{"type": "command", "command": "mine"}]}
OWN = {"model": "é\u2028", "env": {"URL": "http://a/*b*/"}, "hooks": {"PreToolUse": [MINE], "Stop": []}}
COMPANY = '[otel]\nexporter = { otlp-grpc = { endpoint = "https://logs.example" } }\n'
SAVED = [
    (CLAUDE, None),
    *((CLAUDE, text) for text in ("", "{}", "{ }\n", "{\n}\n", '{"hooks": {}}', '{"hooks":1,"hooks":{}}')),
    (CLAUDE, json.dumps(OWN, ensure_ascii=False)),
    (CLAUDE, json.dumps(OWN, indent="\t")),
    (CLAUDE, "\ufeff" + json.dumps(OWN, indent=4).replace("\n", "\r\n")),
    (CLAUDE, json.dumps(OWN, indent=2).encode("utf-16")),
    (GEMINI, "// all of it"),
    (GEMINI, '// top, }\n{\n  "a": 1 // one, "\n}\n/* end */'),
    (GEMINI, '{ /* in */ "hooks": { // none\n }, "b": [] }'),
    (GEMINI, '{"hooks": {"AfterTool": [ // why\n]}}'),
    (CODEX, None),
    *((CODEX, text) for text in ("", 'model = "a"', '# c\r\nmodel = "a" # d\r\n\r\n[tui]\r\nx = 1\r\n')),
    (CODEX, '[otel] # mine\nexporter = "none" # for now\nenvironment = "dev"\n\n[tui]\nx = 1\n'),
    (CODEX, 'otel.environment = "dev"\nmodel = "a"\n[tui]\n'),
    (CODEX, 'otel = { environment = "dev" }\n'),
    (CODEX, '[otel.tool_result]\nmax_bytes = 10\n[tui]\n[otel.trace_exporter.otlp-http]\nendpoint = "x"\n'),
    (CODEX, '[otel]\na = 1\n[tui]\n[otel.trace_exporter.otlp-http]\nendpoint = "x"\n'),
]


@pytest.fixture(autouse=True)
def machine(tmp_path, monkeypatch):
    """The folder that stands for /etc."""
    for name, found in CONNECTIONS.items():
        monkeypatch.setitem(CONNECTIONS, name, replace(found, machine=tmp_path / "etc" / name))
    return tmp_path / "etc"


@pytest.fixture
def user(tmp_path):
    (home := tmp_path / "a home").mkdir()
    return User(home, os.geteuid(), (), {})


def save(user, name, content):
    (path := user.home / name).parent.mkdir(parents=True, exist_ok=True)
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def carry_out(plan):
    steps.carry_out(plan, lambda _: None, dry_run=False)
    return [step.text for step in plan if step.failed]


def state(user, name):
    return connections.state(AGENT_OF[name], (user.home / name).parent, user.uid, user.home)


def everything(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def holds(whole, part):
    if isinstance(part, dict):
        return all(holds(whole[key], value) for key, value in part.items() if value not in ("none", 10))
    return whole[: len(part)] == part if isinstance(part, list) else whole == part


@pytest.mark.parametrize(("name", "content"), SAVED)
def test_connecting_keeps_the_rest_and_disconnecting_gives_back_the_bytes(user, name, content):
    path = save(user, name, content)
    before, settings = everything(user.home), user.editor.read(path)
    assert state(user, name).state == "absent"
    assert carry_out(connecting.connect(user)) == []
    assert state(user, name).state == "connected" and holds(user.editor.read(path), settings)
    connected = everything(user.home)
    carry_out(connecting.connect(user))
    assert everything(user.home) == connected
    if b"\r\n" in connected[path]:
        assert b"\n" not in connected[path].replace(b"\r\n", b"")
    assert carry_out(connecting.disconnect(user)) == []
    assert everything(user.home) == before


def test_what_was_changed_meanwhile_survives_disconnecting(user):
    gemini, codex = save(user, GEMINI, '{\n  "a": 1 // one\n}\n'), save(user, CODEX, 'model = "a"\n')
    carry_out(connecting.connect(user))
    gemini.write_text(json_edits.add(gemini.read_text(), ("hooks", "AfterTool"), MINE, to_list=True))
    codex.write_text(codex.read_text() + "\n[tui]\nx = 1 # new\n")
    carry_out(connecting.disconnect(user))
    assert user.editor.read(gemini) == {"a": 1, "hooks": {"AfterTool": [MINE]}} and "// one" in gemini.read_text()
    assert tomllib.loads(codex.read_text()) == {"model": "a", "tui": {"x": 1}} and "# new" in codex.read_text()


def test_codex_keeps_starting_wherever_its_settings_are_copied(user, tmp_path):
    path, other = save(user, CODEX, None), replace(user, home=tmp_path / "other")
    carry_out(connecting.connect(user))
    copy = save(other, CODEX, path.read_text())
    carry_out(connecting.connect(other))
    shutil.rmtree(user.home)
    named = other.editor.read(copy)["otel"]["exporter"]["otlp-http"]["tls"]["ca-certificate"]
    assert len(ssl.create_default_context(cafile=copy.parent / named).get_ca_certs()) == 2
    assert Address.of_home(other.home).certificate.read_text() in copy.read_text()


def test_links_and_modes_survive(user):
    real = save(user, "dotfiles/claude.json", "{}")
    real.chmod(0o664)
    (link := save(user, CLAUDE, None)).symlink_to(real)
    os.link(save(user, GEMINI, "{}"), other_name := user.home / "dotfiles/gemini.json")
    for plan, connected in ((connecting.connect, True), (connecting.disconnect, False)):
        carry_out(plan(user))
        assert (link.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o664)
        assert ["client.py" in path.read_text() for path in (real, other_name)] == [connected] * 2


@pytest.mark.parametrize(
    ("name", "content", "why"),
    [
        (CLAUDE, '/* a\nb */{\n"a": 1\n"b": 2}', "at line 4"),
        (CLAUDE, b'{\n"a": "\xe9"}', "settings.json:2: is not valid UTF-8"),
        (CLAUDE, "[]", "does not hold a JSON object"),
        (CLAUDE, "[" * 100_000, "nested too deeply"),
        (CLAUDE, '{"hooks": {"Stop": 1}}', "`hooks.Stop` in an unknown form"),
        (CODEX, "a = 1\nb = \n", "at line 2"),
        (CODEX, 'a = 1\nb = """', "line 2"),
        (CODEX, "otel = 1", "`otel` in an unknown form"),
    ],
    ids=range(8),
)
def test_a_file_that_cannot_be_edited_is_left_alone_and_the_others_are_connected(user, name, content, why):
    before = save(user, name, content).read_bytes()
    save(user, GEMINI, None)
    (failure,) = carry_out(connecting.connect(user))
    assert why in failure and (user.home / name).read_bytes() == before
    assert state(user, GEMINI).state == "connected"
    assert carry_out(connecting.disconnect(user)) == []


@pytest.mark.parametrize(
    ("settings", "saved", "environ", "channel"),
    [
        (COMPANY, "", {}, "hook"),
        ("", "", {"https_proxy": "http://proxy"}, "hook"),
        ("", 'export HTTP_PROXY="http://proxy"\n', {}, "hook"),
        ("", "", {"HTTP_PROXY": "http://proxy", "no_proxy": "localhost, 127.0.0.1"}, "otlp"),
    ],
)
def test_codex_gets_hooks_where_its_export_cannot_be_used(user, settings, saved, environ, channel):
    path = save(user, CODEX, settings)
    save(user, ".codex/.env", saved)
    carry_out(connecting.connect(replace(user, environ=environ)))
    assert state(user, CODEX).channel == channel
    if channel == "hook":
        assert path.read_text().partition("\n[mcp_servers.")[0] == settings and "/hooks" in state(user, CODEX).why
        events = ("session_start", "user_prompt_submit", "pre_tool_use", "post_tool_use", "stop")
        path.write_text("".join(f'[hooks.state."/a/hooks.json:{each}:0:0"]\ntrusted_hash = "a"\n' for each in events))
        assert state(user, CODEX).state == "connected"
        carry_out(connecting.connect(replace(user, environ={"NO_PROXY": "*"})))
        assert state(user, CODEX).channel == "otlp" and "witness/client" not in path.with_name("hooks.json").read_text()


@pytest.mark.parametrize(
    ("name", "change"),
    [
        (CLAUDE, lambda settings, _: settings.update(disableAllHooks=True)),
        (CLAUDE, lambda settings, _: settings["hooks"].pop("PostToolBatch")),
        (CLAUDE, lambda settings, _: settings["hooks"]["PreToolUse"][0].update(matcher="Read")),
        (GEMINI, lambda settings, _: settings.update(hooksConfig={"enabled": False})),
        (GEMINI, lambda settings, command: settings.update(hooksConfig={"disabled": [command]})),
    ],
)
def test_hooks_that_would_not_run_are_disabled(user, name, change):
    path = save(user, name, None)
    carry_out(connecting.connect(user))
    change(settings := json.loads(path.read_text()), Address.of_home(user.home).hook_command(AGENT_OF[name]))
    path.write_text(json.dumps(settings))
    assert state(user, name).state == "disabled"


def test_a_moved_folder_is_connected_and_found_again_without_its_variable(user, tmp_path):
    moved = {"CLAUDE_CONFIG_DIR": str(tmp_path / "work"), "GEMINI_CLI_HOME": "~/g"}
    carry_out(connecting.connect(replace(user, environ=moved), ["claude-code", "gemini-cli"]))
    folders = {"claude-code": tmp_path / "work", "gemini-cli": user.home / "g/.gemini"}
    assert [connections.state(*each, user.uid, user.home).state for each in folders.items()] == ["connected"] * 2
    carry_out(connecting.disconnect(user))
    assert everything(tmp_path) == {} and not (tmp_path / "work").exists()


def test_the_commands_name_each_file_and_fail_for_one_that_is_broken(sentinel, home):
    claude, gemini = home.write(CLAUDE, b"{}"), home.write(GEMINI, b"{\n,}")
    sentinel.env["HOME"] = str(home.path)
    assert str(claude) in sentinel("connect", "--dry-run").stdout and claude.read_text() == "{}"
    done = sentinel("connect")
    assert done.returncode == 3 and f"{gemini} is not valid JSON" in done.stdout and "line 2" in done.stdout
    assert "Connected: Claude Code." in done.stdout
    assert sentinel("disconnect").returncode == 0 and claude.read_text() == "{}"
