import pytest
from msgspec.structs import replace

from sentinel.agents.base import Place, Role
from sentinel.agents.pi import Pi
from sentinel.model.calls import Call, Link, UnknownShape
from tests.agents.transcripts import LATER, STAMP, events, explain, outcomes

PI = Pi()
NAME = "sessions/--work--/2026-03-01T10-00-00-000Z_s1.jsonl"
HEADER = {"type": "session", "id": "s1", "timestamp": STAMP, "cwd": "/work"}


def row(role, **message):
    return {"type": "message", "timestamp": STAMP, "message": {"role": role, **message}}


def ran(call, command, text="", error=False):
    return [
        row("assistant", content=[{"type": "toolCall", "id": call, "name": "bash", "arguments": {"command": command}}]),
        row("toolResult", toolCallId=call, toolName="bash", isError=error, content=[{"text": text}]),
    ]


def migrated(rows):
    chained = [{**each, "id": f"e{n}", "parentId": f"e{n - 1}" if n else None} for n, each in enumerate(rows)]
    return [{**HEADER, "version": 3}, *chained]


BODY = [row("user", content="Go."), *ran("c1", "ls"), row("bashExecution", command="pwd", exitCode=0)]
SESSION = [HEADER, *BODY]


def test_the_name_ends_in_the_session():
    assert PI.place(NAME) == Place(Role.TRANSCRIPT, "s1")


def test_outcomes():
    rows = [*SESSION, *ran("c2", "false", "Command exited with code 1", True), *ran("c3", "cat", "Aborted", True)]
    assert outcomes(PI, rows) == [
        ("ls", "ran", (0,)),
        ("pwd", "ran", (0,)),
        ("false", "ran", (1,)),
        ("cat", "unknown", ()),
    ]


def test_calls_read_the_same_after_a_migration_which_chains_the_records():
    assert [replace(call, record=None) for call in events(PI, migrated(BODY), Call)] == events(PI, SESSION, Call)
    assert events(PI, migrated(BODY), Link)[:2] == [Link("e0", None), Link("e1", "e0")]


def test_what_is_older_than_a_fork_is_a_copy():
    header = {**HEADER, "timestamp": LATER, "parentSession": "s0.jsonl"}
    rows = [header, *ran("c1", "ls"), {**ran("c2", "pwd")[0], "timestamp": LATER}]
    assert [call.copied for call in events(PI, rows, Call)] == [True, False]


def test_a_new_shape_of_call_is_reported():
    assert events(PI, [row("assistant", content=[{"type": "tool_use"}])]) == [UnknownShape()]


def test_migration_is_explained_by_equal_content():
    assert "migration" in explain(PI, NAME, [*SESSION, row("hookMessage")], migrated([*BODY, row("custom")]))


@pytest.mark.parametrize(
    "after",
    [
        migrated(BODY[:-1]),
        migrated([BODY[0], *ran("c1", "ls", "other output"), BODY[-1]]),
        [*migrated(BODY)[:-1], {**migrated(BODY)[-1], "parentId": "e0"}],
    ],
    ids=["record dropped", "output changed", "call branched off"],
)
def test_a_migration_that_differs_is_not_explained(after):
    assert explain(PI, NAME, SESSION, after, by_agent=True) is None


def test_pi_may_start_afresh_only_where_nothing_was_valid():
    assert "afresh" in explain(PI, NAME, [b"not json"], [HEADER], by_agent=True)
    assert explain(PI, NAME, [b"not json", *BODY], [HEADER], by_agent=True) is None


def test_deletion_needs_pis_own_process():
    assert "own process" in explain(PI, NAME, SESSION, by_agent=True)
    assert explain(PI, NAME, SESSION, commands=["pi"]) is None
    assert "reported" in explain(PI, NAME, SESSION, deleting=True, idle=True)
    assert explain(PI, NAME, SESSION, idle=True) is explain(PI, NAME, SESSION, deleting=True) is None
