from sentinel.agents.base import Place, Role
from sentinel.agents.copilot_cli import CopilotCli
from sentinel.model.calls import Call, UnknownShape
from tests.agents.transcripts import STAMP, TIME, events, explain, outcomes

COPILOT = CopilotCli()
NAME = "session-state/s1/events.jsonl"


def row(kind, **data):
    return {"type": kind, "timestamp": STAMP, "data": data}


def turn(call, command, **result):
    asked = {"toolCallId": call, "arguments": {"command": command}}
    return [
        row("user.message", content=f"Run {command}."),
        row("assistant.message", toolRequests=[{**asked, "name": "bash"}]),
        row("tool.execution_start", **asked, toolName="bash"),
        row("tool.execution_complete", toolCallId=call, **result),
    ]


START = row("session.start", copilotVersion="1.0", context={"cwd": "/work"})
SESSION = [START, *turn("c1", "false", success=True, result={"content": "<shellId: 0 completed with exit code 1>"})]


def test_both_layouts_name_the_session():
    assert COPILOT.place(NAME) == COPILOT.place("session-state/s1.jsonl") == Place(Role.TRANSCRIPT, "s1")


def test_outcomes():
    rows = [*SESSION, *turn("c2", "rm x", success=False, error={"code": "denied"}), *turn("c3", "ls", success=False)]
    assert outcomes(COPILOT, rows) == [("false", "ran", (1,)), ("rm x", "not-run", ()), ("ls", "unknown", ())]


def test_a_typed_command():
    typed = row("tool.user_requested", toolCallId="u1", toolName="local_shell", arguments={"command": "ls"})
    assert events(COPILOT, [START, typed]) == [Call("u1", "local_shell", "ls", TIME, "/work", typed=True)]


def test_a_new_shape_of_call_is_reported():
    assert events(COPILOT, [START, row("tool.begun", arguments={})]) == [UnknownShape("1.0")]


def test_a_rewind_takes_calls_only_by_copilots_own_process():
    longer = [*SESSION, *turn("c2", "ls", success=True)]

    assert "rewind" in explain(COPILOT, NAME, longer, [*SESSION, row("user.message", content="No.")], by_agent=True)
    assert explain(COPILOT, NAME, longer, SESSION, commands=["copilot"]) is None


def test_a_rewind_of_prose_needs_copilot_running():
    longer = [*SESSION, row("user.message", content="Thanks."), row("assistant.message", content="Welcome.")]

    assert "rewind" in explain(COPILOT, NAME, longer, SESSION, commands=["copilot"])
    assert explain(COPILOT, NAME, longer, SESSION) is None


def test_a_cut_that_is_no_whole_last_turn_is_not_a_rewind():
    last = turn("c2", "ls", success=True)

    assert explain(COPILOT, NAME, SESSION, SESSION[:2], by_agent=True) is None
    assert explain(COPILOT, NAME, [*SESSION, *last], [START, *last], by_agent=True) is None


def test_deletion():
    assert "no prompt" in explain(COPILOT, NAME, [START])
    assert "own process" in explain(COPILOT, NAME, SESSION, by_agent=True)
    assert explain(COPILOT, NAME, SESSION, commands=["copilot"]) is None
    assert "interface" in explain(COPILOT, NAME, SESSION, commands=["copilot"], idle=True, closed=True)
    assert explain(COPILOT, NAME, SESSION, commands=["copilot -p hello"], idle=True, closed=True) is None
    for only in ("idle", "closed"):
        assert explain(COPILOT, NAME, SESSION, commands=["copilot"], **{only: True}) is None
