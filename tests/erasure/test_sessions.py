"""`erase SESSION` and `hold`, through the real program."""

import json
import os

import pytest

from sentinel.model.entries import Kind
from tests.erasure.erasing import KEY
from tests.recordings import recordings
from tests.simulator import lines
from tests.staging import Stage, wrapper


def test_a_session_goes_with_all_that_repeats_it_and_its_neighbour_stays(sentinel, home, eraser):
    stage = Stage(home)
    gone, kept = stage.agent(), stage.agent()
    gone.call("git status")
    kept.call("git status")
    gone.call("grep private-1 notes", programs=[["/usr/bin/grep", "private-2"]])
    gone.call("echo private-3", ran=False)
    gone.call("rm -rf ~/.claude/projects/private-4")
    gone.say("private-5")
    kept.call("ls public")
    home.write(gone.session.side_file("tool-results/a.txt"), b"private-6")
    prompts = [{"display": "private-7", "sessionId": gone.session.id}, {"display": "hi", "sessionId": kept.session.id}]
    home.write(".claude/history.jsonl", lines(*prompts))
    titles = [{"sessionId": gone.session.id, "title": "private-8"}, {"sessionId": kept.session.id, "title": "public"}]
    listed = home.write(".claude/projects/-work/sessions-index.json", json.dumps(titles, indent=2).encode())
    stage.verdicts(sentinel)
    findings = [(each["id"], each["severity"]) for each in eraser.findings()]
    assert len(findings) == 2

    done = eraser.session(gone.session.id)

    assert len(done["paths"]) == 4
    assert eraser.holders("private-") == set()
    for path in (gone.session.path, listed, home / ".claude/history.jsonl"):
        os.utime(path)
    kept.call("date")
    assert stage.verdicts(sentinel) == ["confirmed"] * 3
    assert [(each["id"], each["severity"]) for each in eraser.findings()] == findings
    assert eraser.holders("private-") == set()
    restored = sentinel.restored()
    assert restored[kept.session.name] == kept.session.written
    assert restored[".claude/history.jsonl"].endswith(b"\0\n" + lines(prompts[1]))
    assert b'"public"' in restored[".claude/projects/-work/sessions-index.json"]
    assert [(each["reason"], each["session"]) for each in eraser.verified()] == [("session", gone.session.id)]
    assert eraser.session(gone.session.id)["entries"] == 0


def test_it_takes_the_shells_of_calls_that_were_erased_before_or_never_recorded(sentinel, home, eraser):
    stage = Stage(home)
    agent, other = stage.agent(), stage.agent()
    agent.call("ls")
    agent.call(f"deploy private-1 {KEY}")
    other.call("pwd")
    for each, command in ((agent, "rm private-2"), (other, "rm public")):
        stage.end(stage.start(each.pid, wrapper(command)), each.pid)
    stage.verdicts(sentinel)
    eraser.secret()

    eraser.session(agent.session.id)

    assert eraser.holders("private-") == set()
    assert [each["commands"] for each in eraser.findings()] == [["[erased]"], ["rm public"]]


def test_an_erased_session_is_sealed_from_where_it_resumes_and_may_be_deleted(sentinel, home, eraser):
    resumed, deleted = home.session("ls"), home.session("ls")
    sentinel.scan()
    size = len(resumed.written)
    for session in (resumed, deleted):
        eraser.session(session.id)
    call = resumed.run("pwd")
    deleted.path.unlink()

    assert sentinel.scan() == []

    assert [each["id"] for each in sentinel.rows("calls")] == [call]
    assert sentinel.restored(resumed.id) == {resumed.name: bytes(size) + resumed.written[size:]}
    assert [each["kind"] for each in eraser.findings()] == ["transcript-deleted"]
    eraser.verified()


def test_a_hold_stops_both_kinds_of_erasure_until_it_is_released(sentinel, home, eraser):
    session = home.session(f"login {KEY}")
    sentinel.scan()
    assert "not on hold" in sentinel("hold", "--release", session.id[:8], *eraser.phrase).stderr
    (placed,) = sentinel.rows("hold", session.id[:8], "--note", "case 12", *eraser.phrase)
    assert placed == {"held": [session.id], "already_gone": []}
    assert [(each["session"], each["note"]) for each in sentinel.rows("hold")] == [(session.id, "case 12")]

    for done in (eraser.run(session.id, "--yes"), eraser.run("--secret", "--yes", piped=KEY)):
        assert (done.returncode, "on hold" in done.stderr) == (3, True)
    assert sentinel.restored() == {session.name: session.written}

    sentinel("hold", "--release", session.id, *eraser.phrase)
    eraser.session(session.id)
    assert eraser.holders(KEY) == set()
    assert sentinel.rows("hold", session.id, *eraser.phrase)[0]["already_gone"] == [session.id]


@pytest.mark.parametrize("case", ["claude-sandbox", "gemini-sandbox", "codex-everyday"])
def test_no_layer_of_a_real_agents_sandbox_keeps_a_command_and_the_session_keeps_its_id(sentinel, eraser, case):
    recorded = recordings() / case
    sentinel("scan", "--home", recorded / "home", "--host-log", recorded / "audit.log.gz", "--uid", 1004)
    (session,) = (each["id"] for each in sentinel.rows("sessions"))
    commands = [call["command"] for call in sentinel.rows("calls") if len(call["command"] or "") > 14]
    assert any(Kind.HOST in eraser.holders(command) for command in commands)

    eraser.session(session)

    assert [command for command in commands if eraser.holders(command)] == []
    assert [each["id"] for each in sentinel.rows("sessions")] == [session]
