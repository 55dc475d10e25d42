from sentinel.agents.base import Place, Role
from sentinel.agents.qwen_code import QwenCode
from sentinel.model.calls import Call, Link, UnknownShape
from sentinel.model.clock import DAY
from tests.agents.transcripts import STAMP, TIME, events, explain, outcomes

QWEN = QwenCode()
NAME = "projects/-work/chats/s1.jsonl"
SUBAGENT = "projects/-work/subagents/s1/agent-a.jsonl"


def row(kind, part, **more):
    return {"type": kind, "timestamp": STAMP, "cwd": "/work", "version": "0.2", "message": {"parts": [part]}, **more}


def ran(call, command, **details):
    return [
        row("assistant", {"functionCall": {"id": call, "name": "run_shell_command", "args": {"command": command}}}),
        row("tool_result", {"functionResponse": {"id": call}}, toolCallResult=details),
    ]


SESSION = ran("c1", "false", status="error", resultDisplay={"exitCode": 1})


def test_archived_and_subagent_files_belong_to_the_session():
    for name in (NAME, SUBAGENT, "projects/-work/chats/archive/s1.jsonl"):
        assert QWEN.place(name) == Place(Role.TRANSCRIPT, "s1")
    assert QWEN.place("projects/-work/chats/s1.ledger.jsonl") == Place(Role.STATE, "s1")


def test_outcomes():
    rows = [*SESSION, *ran("c2", "rm x", executionStatus="not_started"), *ran("c3", "ls", status="success")]
    assert outcomes(QWEN, rows) == [("false", "ran", (1,)), ("rm x", "not-run", ()), ("ls", "ran", ())]


def test_a_forks_records_are_chained_copies():
    copy = {**SESSION[0], "uuid": "b", "parentUuid": "a", "forkedFrom": {"sessionId": "s0"}}
    assert events(QWEN, [copy]) == [
        Link("b", "a"),
        Call("c1", "run_shell_command", "false", TIME, "/work", True, record="b"),
    ]


def test_a_new_shape_of_call_is_reported():
    assert events(QWEN, [row("assistant", {"toolCall": {}})]) == [UnknownShape("0.2")]


def test_only_subagent_transcripts_expire():
    assert "retention" in explain(QWEN, SUBAGENT, SESSION, age=31 * DAY)
    assert explain(QWEN, SUBAGENT, SESSION, age=DAY, by_agent=True) is None
    assert explain(QWEN, NAME, SESSION, age=31 * DAY) is None


def test_its_own_process_may_delete_a_session_and_never_cut_one():
    assert "own process" in explain(QWEN, NAME, SESSION, by_agent=True)
    assert explain(QWEN, NAME, SESSION, SESSION[:1], by_agent=True) is None
