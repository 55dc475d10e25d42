from sentinel.agents.base import Place, Role
from sentinel.agents.cursor import Cursor
from sentinel.model.calls import Call, UnknownShape
from tests.agents.transcripts import events, explain, outcomes

CURSOR = Cursor()
FOLDER = "projects/work/agent-transcripts"
NAME = f"{FOLDER}/s1/s1.jsonl"
ENDED = {"type": "turn_ended", "status": "success"}
LIST = {
    "role": "assistant",
    "message": {"content": [{"type": "tool_use", "name": "Shell", "input": {"command": "ls"}}]},
}


def prompt(text):
    return {"role": "user", "message": {"content": [{"type": "text", "text": text}]}}


def ids(*rows):
    return [call.id for call in events(CURSOR, rows, Call)]


SESSION = [prompt("Go."), LIST, ENDED]


def test_every_layout_names_the_session():
    for name in (NAME, f"{FOLDER}/s1.jsonl", f"{FOLDER}/s1/subagents/a.jsonl"):
        assert CURSOR.place(name) == Place(Role.TRANSCRIPT, "s1")


def test_no_call_has_a_known_outcome():
    assert outcomes(CURSOR, SESSION) == [("ls", "unknown", ())]


def test_repeated_commands_get_ids_of_their_own_which_a_copy_keeps():
    first = ids(prompt("Go."), LIST, LIST, ENDED, prompt("Go."), LIST)

    assert len({*first, *ids(prompt("Other."), LIST)}) == 4
    assert ids(prompt("Go."), LIST, LIST, prompt("Go."), LIST) == first


def test_a_new_shape_of_call_is_reported():
    assert events(CURSOR, [{"role": "assistant", "message": {"content": [{"type": "tool_call"}]}}]) == [UnknownShape()]


def test_a_rewrite_may_drop_only_the_marks_between_turns():
    assert "every message kept" in explain(CURSOR, NAME, SESSION, [*SESSION[:2], prompt("More.")])
    assert explain(CURSOR, NAME, SESSION, [SESSION[0], ENDED], by_agent=True) is None
    assert explain(CURSOR, NAME, SESSION, by_agent=True) is None
