"""The JSON files in which OpenCode kept its sessions before it had a database."""

import json

STORAGE = ".local/share/opencode/storage"
START = 1_777_629_600_000
SESSION = {"id": "ses_1", "directory": "/home/dev/proj", "title": "New", "time": {"created": START}}
OF_REPLY = {"sessionID": "ses_1", "messageID": "msg_2"}
RUNNING = {"status": "running", "input": {"command": "wc -w notes.txt"}, "time": {"start": START + 2}}
ENDED = {
    "status": "completed",
    "output": "4 notes",
    "metadata": {"exit": 0},
    "time": {"start": START + 2, "end": START + 3},
}


def test_calls_and_conversation_are_read_and_only_a_finished_call_may_not_change(home, sentinel):
    def write(name, document):
        home.write(f"{STORAGE}/{name}.json", json.dumps(document, indent=2).encode())

    def write_reply(state, text, times):
        write(
            "part/msg_2/prt_2",
            OF_REPLY | {"id": "prt_2", "type": "tool", "tool": "bash", "callID": "call_1", "state": state},
        )
        write("part/msg_2/prt_3", OF_REPLY | {"id": "prt_3", "type": "text", "text": text, "time": times})

    write("session/p1/ses_1", SESSION)
    write("message/ses_1/msg_1", {"id": "msg_1", "sessionID": "ses_1", "role": "user", "time": {"created": START + 1}})
    write(
        "part/msg_1/prt_1",
        {"id": "prt_1", "sessionID": "ses_1", "messageID": "msg_1", "type": "text", "text": "Count them"},
    )
    write_reply(RUNNING, "There", {"start": START + 4})
    assert sentinel.scan() == []

    write("session/p1/ses_1", SESSION | {"title": "Counting"})
    write_reply(RUNNING | ENDED, "There are four", {"start": START + 4, "end": START + 5})
    assert [each for each in sentinel.scan() if each["severity"] != "info"] == []
    assert [(call["session"], call["command"]) for call in sentinel.rows("calls")] == [("ses_1", "wc -w notes.txt")]
    shown = sentinel("show", "ses_1").stdout
    assert all(text in shown for text in ("Count them", "4 notes", "There are four"))

    write_reply(RUNNING | ENDED | {"output": "9 notes"}, "There are four", {"start": START + 4, "end": START + 5})
    assert [each["kind"] for each in sentinel.scan() if each["severity"] != "info"] == ["transcript-rewritten"]
