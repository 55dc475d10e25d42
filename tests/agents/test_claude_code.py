from dataclasses import replace

import pytest

from sentinel.agents.base import Place, Role
from sentinel.agents.claude_code import ClaudeCode
from sentinel.model.calls import Call, Link, Mention, UnknownShape
from sentinel.model.clock import DAY
from tests.agents.transcripts import STAMP, TIME, events, explain, outcomes

CLAUDE = ClaudeCode()
NAME = "projects/-work/s1.jsonl"


def row(kind, uuid, content, **more):
    return {"type": kind, "uuid": uuid, "timestamp": STAMP, "sessionId": "s1", "message": {"content": content}, **more}


def use(call, command, **more):
    return row(
        "assistant", call, [{"type": "tool_use", "id": call, "name": "Bash", "input": {"command": command}}], **more
    )


def result(call, text, error=False, **more):
    block = {"type": "tool_result", "tool_use_id": call, "content": text, "is_error": error}
    return row("user", f"r-{call}", [block], **more)


SESSION = [row("user", "u1", "List them."), use("t1", "ls"), result("t1", "a", toolUseResult={})]


@pytest.mark.parametrize(
    ("name", "place"),
    [
        (NAME, Place(Role.TRANSCRIPT, "s1")),
        ("projects/-work/s1/subagents/agent-a.jsonl", Place(Role.TRANSCRIPT, "s1")),
        ("projects/-work/s1/tool-results/t1.txt", Place(Role.OUTPUT, "s1")),
        ("projects/-work/memory/MEMORY.md", Place(Role.MEMORY)),
        ("projects/-work/s1.jsonl.compact.tmp.ab12", Place(Role.STATE)),
        ("sessions/12.ab.key", None),
    ],
)
def test_places(name, place):
    assert CLAUDE.place(name) == place


def test_outcomes():
    rows = [
        *SESSION,
        *(use("t2", "false"), result("t2", "Exit code 1", error=True)),
        *(use("t3", "git push"), result("t3", "No.", error=True, permissionDecision={"decision": "reject"})),
        *(use("t4", "sleep 9"), result("t4", "Stopped", error=True, toolCallEnded="stopped_during_run")),
    ]
    assert outcomes(CLAUDE, rows) == [
        ("ls", "ran", (0,)),
        ("false", "ran", (1,)),
        ("git push", "not-run", ()),
        ("sleep 9", "unknown", ()),
    ]


def test_a_forks_calls_are_copies():
    assert events(CLAUDE, [use("t1", "ls", requestSessionId="s0")], Call)[0].copied


def test_records_are_chained():
    assert events(CLAUDE, [row("user", "u2", "Hi", parentUuid="u1")], Link) == [Link("u2", "u1")]


def test_history_mentions_sessions_that_had_a_prompt():
    rows = [{"display": text, "sessionId": text, "timestamp": TIME // 1000} for text in ("hello", "/help")]
    assert events(CLAUDE, rows) == [Mention("hello", TIME)]


def test_a_new_shape_of_call_is_reported():
    new = row("assistant", "a1", [{"type": "tool_call", "id": "t1"}], version="9.0")
    assert events(CLAUDE, [new], UnknownShape) == [UnknownShape("9.0")]


def test_wrapper_gives_the_command_back():
    script = """source /s.sh || true && eval 'echo '"'"'a b'"'"'' < /dev/null && pwd -P >| /tmp/claude-1-cwd"""
    assert CLAUDE.unwrap(["/bin/bash", "-c", script]) == "echo 'a b'"
    assert CLAUDE.unwrap(["/bin/bash", "-c", "ls"]) is None


def test_retention_goes_by_age_and_not_by_who_deleted():
    assert "retention" in explain(CLAUDE, NAME, SESSION, age=31 * DAY)
    assert "7 days" in explain(CLAUDE, NAME, SESSION, age=8 * DAY, files={"settings.json": b'{"cleanupPeriodDays":7}'})
    assert explain(CLAUDE, NAME, SESSION, age=DAY, by_agent=True, commands=["claude -p hi"]) is None


def test_purge_is_explained():
    assert "purge" in explain(CLAUDE, NAME, SESSION, commands=["claude purge -y /work"])


def test_retraction_excuses_prose_and_never_a_call():
    def retracted(lost):
        marker = row("user", "u9", "Again.", retractedMessageUuids=[lost["uuid"]])
        return explain(CLAUDE, NAME, [*SESSION, lost], [*SESSION, marker])

    assert "retraction" in retracted(row("assistant", "a1", [{"type": "text", "text": "Let me see."}]))
    assert retracted(use("t2", "rm x")) is None


def test_managed_drop_ins_rank_above_the_managed_file_in_the_order_of_their_names(tmp_path):
    for name in ("20-b.json", "10-a.json", ".hidden.json", "notes.txt"):
        (tmp_path / name).write_text("{}")
    folder = str(tmp_path)[1:]
    ranked = replace(CLAUDE.retention, drop_ins=(folder, f"{folder}/absent")).under({}).managed
    assert ranked == (*CLAUDE.retention.managed, f"{folder}/10-a.json", f"{folder}/20-b.json")
