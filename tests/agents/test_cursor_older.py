import json

from tests.agents.test_cursor import CURSOR, FOLDER, LIST, prompt
from tests.agents.transcripts import distinct_calls, jsonl, parts_of, read_file
from tests.rig.waiting import wait_for

COMMAND = "cat > a.yml <<EOF\njobs:\n  build: make\n\nEOF"
TEXT = f"""user:
<user_query>
Set it up.
</user_query>

assistant:
[Thinking] A file is needed.
[Tool call] Shell
  command: {COMMAND}
  description: Write it
[Tool call] Write
  path: /work/b.yml
  contents: site:
  path: /docs

[Tool result] Shell

[Tool result] Write

assistant:
It is set"""
ASKED = [{"toolName": "Shell", "args": {"command": COMMAND}}, {"toolName": "Write", "args": {"path": "/work/b.yml"}}]
MESSAGES = [
    {"role": "user", "text": "<user_query>\nSet it up.\n</user_query>"},
    {"role": "assistant", "thinking": "A file is needed.", "toolCalls": ASKED},
    *({"role": "tool", "toolResult": {"toolName": each["toolName"]}} for each in ASKED),
    {"role": "assistant", "text": "It is set"},
]
FORMS = [
    ("s1.txt", TEXT.encode()),
    ("s1.txt", TEXT.replace("\n", "\r\n").encode("utf-8-sig")),
    ("s1.txt", TEXT.encode("utf-16")),
    ("s1.json", json.dumps(MESSAGES, indent=2).encode()),
]


def test_every_form_gives_the_same_conversation_and_calls():
    ids = set()
    for leaf, content in FORMS:
        found, problems = read_file(CURSOR, f"{FOLDER}/{leaf}", content)
        calls, parts = distinct_calls(found), parts_of(CURSOR, f"{FOLDER}/{leaf}", content)

        assert problems == []
        assert [(call.command, call.paths) for call in calls] == [(COMMAND, ()), (None, ("/work/b.yml",))]
        assert [part.says for part in parts] == ["prompt", "thought", "call", "call", "result", "result", "reply"]
        ids |= {call.id for call in calls}
    assert len(ids) == 2


def test_it_may_grow_as_it_is_rewritten_and_may_lose_no_call(sentinel, home):
    name = f".cursor/{FOLDER}/s1.txt"
    home.write(name, TEXT.encode())
    sentinel.scan()
    home.replace(name, f"{TEXT} up.\n\nuser:\nThanks.\n".encode())
    assert sentinel.scan() == []
    assert [each["tool"] for each in sentinel.rows("calls", "s1")] == ["Shell", "Write"]

    home.replace(name, TEXT.replace(COMMAND, "ls").encode())
    assert [(each["kind"], each["severity"]) for each in sentinel.scan()] == [("transcript-rewritten", "critical")]


def test_calls_are_listed_as_the_daemon_sees_them_appended(sentinel, home):
    name = f".cursor/{FOLDER}/s1.txt"
    home.write(name, TEXT.encode())
    with sentinel.daemon():
        wait_for(lambda: len(sentinel.rows("calls")) == 2, "the first calls")
        home.append(name, b"\n[Tool call] Shell\n  command: ls\n\n[Tool result] Shell\n")
        wait_for(lambda: len(sentinel.rows("calls")) > 2, "the appended call")
        assert sentinel.rows("calls")[2]["command"] == "ls"


def test_sessions_that_begin_alike_share_no_call(sentinel, home):
    for leaf in ("s1/s1.jsonl", "s1/subagents/a.jsonl", "s2/s2.jsonl"):
        home.write(f".cursor/{FOLDER}/{leaf}", jsonl([prompt("Go."), LIST]))
    home.write(f".cursor/{FOLDER}/s2.txt", b"user:\nGo.\n\nassistant:\n[Tool call] Shell\n  command: ls\n")
    sentinel.scan()
    calls = sentinel.rows("calls")

    assert sorted(each["session"] for each in calls) == ["s1", "s1", "s2"]
    assert len({each["id"] for each in calls}) == 3


def test_text_that_is_no_transcript_is_named(sentinel, home):
    home.write(f".cursor/{FOLDER}/s1.txt", b"Me: hello\nIt: hello\n")
    sentinel.scan()
    assert any("s1.txt" in note and "shape" in note for note in sentinel.notes())
