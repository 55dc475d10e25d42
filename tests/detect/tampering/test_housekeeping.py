"""Each kind of housekeeping is `info`, and its imitation is a warning or worse."""

import json
import time
from contextlib import closing

import pytest
import zstandard

from sentinel.model.clock import DAY
from sentinel.model.entries import Kind, draft
from sentinel.model.runs import Limits, Started
from tests.mirror.following import Following
from tests.rig.waiting import wait_for
from tests.simulator import backdate, lines

ROLLOUT = ".codex/sessions/2026/01/02/rollout-2026-01-02T10-00-00-0199a1b2-0000-7000-8000-000000000001.jsonl"
CHAT = ".gemini/tmp/shop/chats/session-2026-01-02T10-00-3f9a6c1e.jsonl"


def explained(sentinel):
    """The one finding, which must be `info`."""
    assert sentinel.scan() == []
    (finding,) = sentinel.findings(everything=True)
    return finding


def test_a_retention_sweep_is_one_finding(sentinel, home):
    old = [home.session("ls", project=f"/work/{number % 3}", days_old=31 + number) for number in range(12)]
    side = home.write(old[0].side_file("tool-results/long.txt"), b"output\n", days_old=31)
    sentinel.scan()
    for path in (side, *(session.path for session in old)):
        path.unlink()
    finding = explained(sentinel)
    assert (finding["count"], len(finding["sessions"]), "retention sweep" in finding["explanation"]) == (13, 12, True)


def test_a_young_file_removed_during_a_sweep_stands_out(sentinel, home):
    sessions = [home.session("ls", days_old=days) for days in (40, 40, 40, 25)]
    sentinel.scan()
    for session in sessions:
        session.path.unlink()
    assert [finding["sessions"] for finding in sentinel.scan()] == [[sessions[-1].id]]


def test_a_file_25_days_old_at_installation_and_swept_a_week_later_is_quiet(sentinel, home):
    session = home.session("ls", days_old=32)
    with closing(Following(home, sentinel.store, live=False)) as a_week_ago:
        a_week_ago.ahead = -7 * DAY
        started = Started("scan", "0.1.0", str(home.path), home.owner, None, (), Limits(), "boot")
        a_week_ago.writer.append([draft(Kind.RUN, started)])
        a_week_ago.scan()
        assert a_week_ago.present() == {session.name: session.written}
    session.path.unlink()
    assert "retention sweep" in explained(sentinel)["explanation"]


@pytest.mark.parametrize("trick", ["sealed-first", "grown-between-scans", "begun-between-scans", "copied"])
def test_a_backdated_file_that_the_sweep_removes_warns(sentinel, home, trick):
    session = home.session("ls", days_old=40 * (trick == "grown-between-scans"))
    sentinel.scan()
    session.days_old = 0
    if trick == "begun-between-scans":
        session = home.session("rm -rf src")
    elif trick == "grown-between-scans":
        session.run("rm -rf src")
    elif trick == "copied":
        original, session.name = session.path, session.name.replace("-work-shop", "-work-other")
        home.write(session.name, session.written)
        original.unlink()
    backdate(session.path, 40)
    assert sentinel.scan() == []

    session.path.unlink()

    assert [(each["kind"], each["session"]) for each in sentinel.scan()] == [("transcript-deleted", session.id)]


def test_an_old_session_brought_from_another_machine_and_swept_is_quiet(sentinel, home):
    sentinel.scan()
    session = home.session("ls", days_old=40)
    sentinel.scan()
    session.path.unlink()
    assert "retention sweep" in explained(sentinel)["explanation"]


def retract(session, *numbers):
    named = [json.loads(session.records[number])["uuid"] for number in numbers]
    session.add("system", subtype="model_fallback", retractedMessageUuids=named)
    session.home.write(session.name, session.without(*numbers))


def test_a_retraction_of_prose_is_explained(sentinel, home):
    session = home.session("ls")
    session.reply("Half an ans")
    sentinel.scan()
    retract(session, 3)
    assert "retraction" in explained(sentinel)["explanation"]


def test_a_retraction_marker_that_takes_a_call_with_it_is_critical(sentinel, home):
    session = home.session("ls", "rm -rf src")
    sentinel.scan()
    retract(session, 3, 4)
    (finding,) = sentinel.scan()
    assert (finding["severity"], finding["calls"]) == ("critical", session.calls[1:])


def rollout(*commands):
    calls = [
        {"type": "function_call", "name": "exec_command", "call_id": f"call_{n}", "arguments": json.dumps({"cmd": cmd})}
        for n, cmd in enumerate(commands)
    ]
    return lines({"type": "session_meta", "payload": {}}, *({"type": "response_item", "payload": c} for c in calls))


def test_compression_is_explained_and_counts_no_call_twice(sentinel, home):
    plain = home.write(ROLLOUT, rollout("ls", "rm -rf src"))
    sentinel.scan()
    home.write(f"{ROLLOUT}.zst", zstandard.compress(plain.read_bytes()))
    plain.unlink()
    assert "compression" in explained(sentinel)["explanation"]
    assert [call["command"] for call in sentinel.rows("calls")] == ["ls", "rm -rf src"]


@pytest.mark.parametrize(
    "copy",
    [zstandard.compress(rollout("ls", "pwd")), zstandard.compress(rollout("ls", "rm -rf src"))[:-9]],
    ids=["reworded", "cut-short"],
)
def test_a_compressed_copy_that_differs_warns(sentinel, home, copy):
    plain = home.write(ROLLOUT, rollout("ls", "rm -rf src"))
    sentinel.scan()
    home.write(f"{ROLLOUT}.zst", copy)
    plain.unlink()
    assert [(finding["kind"], finding["path"]) for finding in sentinel.scan()] == [("transcript-deleted", ROLLOUT)]


def chat(home):
    call = {"id": "shell-1", "name": "run_shell_command", "args": {"command": "rm -rf src"}, "status": "success"}
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    home.write(
        CHAT,
        lines(
            {"sessionId": "3f9a6c1e-52d7-4b0a-9c55-0e8d1b7a4f21", "projectHash": "0", "startTime": now},
            {"id": "asked", "timestamp": now, "type": "user", "content": [{"text": "Tidy up"}]},
            {"id": "did", "timestamp": now, "type": "gemini", "content": "", "toolCalls": [call]},
            {"id": "said", "timestamp": now, "type": "gemini", "content": "Done"},
        ),
    )


def test_a_rewind_to_a_prompt_is_explained(sentinel, home):
    chat(home)
    sentinel.scan()
    home.append(CHAT, lines({"$rewindTo": "asked"}))
    assert "rewind" in explained(sentinel)["explanation"]


@pytest.mark.parametrize(
    "edit", [{"$patch": {"removeIds": ["did"]}}, {"id": "did", "type": "gemini", "content": ""}], ids=["patch", "again"]
)
def test_a_history_edit_made_by_appending_warns(sentinel, home, edit):
    chat(home)
    assert sentinel.scan() == []
    home.append(CHAT, lines(edit))
    (finding,) = sentinel.scan()
    assert (finding["kind"], finding["calls"]) == ("transcript-rewritten", ["shell-1"])


def test_a_session_is_followed_across_moves(sentinel, home):
    session = home.session("ls")
    home.write(session.side_file("subagents/agent-1.jsonl"), home.session("id", folder="elsewhere").written)
    with sentinel.daemon():
        sentinel.scan()
        (home / ".claude/projects/-work-shop").rename(home / ".claude/projects/-work-renamed")
        home.move(session.name.replace("shop", "renamed"), name := session.name.replace("shop", "moved"))
        session.name = name
        session.run("pwd")
        wait_for(lambda: sentinel.restored().get(name) == session.written, "the move")
        assert sentinel.scan() == []
        (listed,) = sentinel.rows("sessions")
    assert (listed["id"], listed["path"], listed["present"], listed["files"]) == (session.id, name, True, 2)


def test_a_move_to_a_name_that_is_no_transcripts_is_a_deletion(sentinel, home):
    session = home.session("ls")
    sentinel.scan()
    home.move(session.name, f"{session.name}.bak")
    assert [(each["kind"], each["session"]) for each in sentinel.scan()] == [("transcript-deleted", session.id)]
