"""What holds for every agent."""

import json

import pytest

from sentinel.agents.fields import as_object
from sentinel.agents.registry import AGENTS, agent_named, agent_of_process
from tests.agents import (
    test_claude_code,
    test_codex,
    test_copilot_cli,
    test_cursor,
    test_gemini_cli,
    test_opencode,
    test_pi,
    test_qwen_code,
)
from tests.agents.transcripts import calls_spoken, distinct_calls, events, explain, jsonl, read_file


def opencode_session():
    database = test_opencode.Database()
    database.message(1)
    database.tool("c1", 1)
    lines = database.lines()
    database.connection.close()
    return list(map(json.loads, lines))


SESSIONS = {
    "claude-code": (test_claude_code.NAME, test_claude_code.SESSION),
    "codex": (test_codex.NAME, [*test_codex.UNMIGRATED, test_codex.execution("exec-1", "ls", exit_code=0)]),
    "gemini-cli": (test_gemini_cli.NAME, [*test_gemini_cli.SESSION[:3], {"$patch": {"id": "p1", "removeIds": ["p1"]}}]),
    "copilot-cli": (test_copilot_cli.NAME, test_copilot_cli.SESSION),
    "qwen-code": (test_qwen_code.NAME, test_qwen_code.SESSION),
    "pi": (test_pi.NAME, test_pi.SESSION),
    "cursor": (test_cursor.NAME, test_cursor.SESSION),
    "opencode": (test_opencode.NAME, opencode_session()),
}
SECRETS = [
    *("auth.json", ".credentials.json", "oauth_creds.json", "mcp-oauth-tokens.json", "mcp-auth.json", ".env"),
    *("config.json", "config.toml", "settings.json", "projects/work/mcp-auth.json"),
]
every_agent = pytest.mark.parametrize("name", SESSIONS)


def variants(value):
    """The value with one part of it, at any depth, replaced by something of another type."""
    yield from (None, True, -1, 10**30, "", [], [[]], {}, {"type": {}})
    if isinstance(value, dict):
        yield from ({**value, key: other} for key in value for other in variants(value[key]))
    elif isinstance(value, list):
        yield from ([*value[:n], other, *value[n + 1 :]] for n in range(len(value)) for other in variants(value[n]))


def test_every_agent_has_a_session_here():
    assert {name for name, agent in AGENTS.items() if agent.folder} == set(SESSIONS)


def test_an_agent_from_a_later_version_is_plain_jsonl():
    assert agent_named("not yet written").name == "other"


@every_agent
def test_credentials_have_no_place(name):
    secrets = SECRETS[:-1] if name == "claude-code" else SECRETS
    assert [secret for secret in secrets if AGENTS[name].place(secret)] == []


@every_agent
def test_no_field_of_the_wrong_type_defeats_a_parser(name):
    agent, (path, rows) = AGENTS[name], SESSIONS[name]
    for number, row in enumerate(rows):
        for other in variants(row):
            changed = [*rows[:number], other, *rows[number + 1 :]]
            assert read_file(agent, path, jsonl(changed))[1] == []
            assert isinstance(agent.describe(other if isinstance(other, dict) else {})[1], str)
            assert all(isinstance(part.text, str) for part in agent.converse(as_object(other), {}))
            for after in (None, rows):
                assert isinstance(explain(agent, path, changed, after, by_agent=True), str | None)


@every_agent
def test_a_conversation_has_every_call(name):
    agent, (path, rows) = AGENTS[name], SESSIONS[name]
    assert set(calls_spoken(agent, path, jsonl(rows))) == {
        call.id for call in distinct_calls(read_file(agent, path, jsonl(rows))[0])
    }


@every_agent
def test_every_call_survives_damage_around_it(name):
    agent, (path, rows) = AGENTS[name], SESSIONS[name]
    damaged = b"".join(b'{"torn": "\xff\n\0\0\0' + jsonl([row]).replace(b"\n", b"\r\n") for row in rows)
    calls = distinct_calls(events(agent, rows))

    assert calls
    assert distinct_calls(read_file(agent, path, damaged)[0]) == calls


@every_agent
def test_a_bare_deletion_or_emptying_is_never_explained(name):
    agent, (path, rows) = AGENTS[name], SESSIONS[name]

    assert explain(agent, path, rows, commands=[name]) is None
    assert explain(agent, path, rows, [], commands=[name]) is None


@pytest.mark.parametrize(
    ("exe", "command", "agent"),
    [
        ("/opt/claude-code/bin/claude.exe", "claude -p hi", "claude-code"),
        ("/opt/claude-code/bin/claude.exe", "ugrep a", None),
        ("/opt/bin/codex", "codex exec hi", "codex"),
        ("/opt/bin/codex (deleted)", "codex", "codex"),
        ("/opt/codex-x86_64-unknown-linux-musl", "codex", "codex"),
        ("/usr/bin/node", "node /opt/bin/codex", "codex"),
        ("/opt/bin/codex", "/proc/self/exe --codex-run-as-process-setup 3", None),
        ("/opt/bin/codex", "/tmp/arg0/codex-linux-sandbox --command-cwd /work", None),
        ("/opt/bin/codex", "apply_patch", None),
        ("/opt/bin/codex-code-mode-host", "codex-code-mode-host", None),
        ("/usr/bin/node", "node --max-old-space-size=9 /opt/bin/gemini -p hi", "gemini-cli"),
        ("/opt/bin/copilot", "copilot", "copilot-cli"),
        ("/usr/bin/node", "node --expose-gc /opt/@qwen-code/qwen-code/cli.js", "qwen-code"),
        ("/usr/bin/node", "pi", "pi"),
        ("/opt/cursor-agent/versions/1/node", "agent index.js", "cursor"),
        ("/usr/share/cursor/cursor", "cursor", None),
        ("/opt/bin/opencode", "opencode run", "opencode"),
        ("/usr/bin/node", "node server.js gemini", None),
        ("/usr/bin/rm", "codex delete", None),
        ("/usr/bin/node", "", None),
    ],
)
def test_processes(exe, command, agent):
    found = agent_of_process(exe, command.split())
    assert (found and found.name) == agent


@pytest.mark.parametrize(
    ("name", "variable", "folder"),
    [
        ("claude-code", "CLAUDE_CONFIG_DIR", "/x"),
        ("codex", "CODEX_HOME", "/x"),
        ("gemini-cli", "GEMINI_CLI_HOME", "/x/.gemini"),
        ("copilot-cli", "COPILOT_HOME", "/x"),
        ("qwen-code", "QWEN_RUNTIME_DIR", "/x"),
        ("pi", "PI_CODING_AGENT_DIR", "/x"),
        ("opencode", "XDG_DATA_HOME", "/x/opencode"),
    ],
)
def test_a_variable_moves_the_folder(name, variable, folder):
    assert AGENTS[name].moved_folders({variable: "/x"}) == [folder]
    assert AGENTS[name].moved_folders({variable: ""}) == []
