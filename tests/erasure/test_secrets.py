"""`erase --secret`, through the real program."""

import json
import os
import time
from contextlib import closing

import pytest
import zstandard

from sentinel.api import actions, erasures
from sentinel.config.store import Store
from sentinel.erasure import plan
from sentinel.erasure.secrets import Secret
from sentinel.ledger.note import Signer
from sentinel.ledger.reader import Reader
from sentinel.ledger.writer import StandIn, Writer
from sentinel.model.actions import Enrolment
from sentinel.model.entries import Draft, Kind
from sentinel.model.errors import SentinelError
from tests.erasure.erasing import KEY, blank
from tests.ledger import independent
from tests.needs import need_root
from tests.rig.waiting import wait_for
from tests.simulator import lines
from tests.staging import CLAUDE, UID, Stage, wrapper


def test_a_secret_goes_from_files_events_verdicts_findings_and_notes_and_nobody_is_accused(sentinel, home, eraser):
    stage = Stage(home)
    agent = stage.agent()
    agent.call("ls")
    agent.call(f"curl -H 'Authorization: {KEY}' example.test", programs=[["/usr/bin/curl", "-H", KEY]])
    agent.call(f"echo {'x' * 80} {KEY}", ran=False)  # which a summary cuts short in the middle of the key
    agent.call("pwd")
    assert stage.verdicts(sentinel) == ["confirmed", "confirmed", "fabricated", "confirmed"]
    (finding,) = sentinel.findings()
    sentinel("ack", finding["id"], "--note", f"it leaked {KEY}, sadly", *eraser.phrase)
    with closing(Writer.open(sentinel.store)) as writer:
        writer.append([Draft(200, json.dumps({"later": [{"kind": f"<{KEY}>"}]}).encode())])
    assert eraser.holders(KEY) >= {Kind.DATA, Kind.HOST, Kind.VERDICT, Kind.FINDING, Kind.OPERATOR, 200, "index.db"}
    (sentinel.scratch / "kept").write_text(sentinel("checkpoint").stdout)

    done = eraser.secret(KEY, "--note", "ticket 7")

    assert eraser.holders(KEY[:8]) == set()
    assert (done["sessions"], done["scrubbed"]) == ([agent.session.id], True)
    assert agent.session.name in done["remains"][0]
    # The log is read again, the file is compared again, and a new call has the time around the holes judged again.
    os.utime(agent.session.path)
    agent.call("date")
    assert stage.verdicts(sentinel) == ["confirmed"] * 3
    (same,) = eraser.findings()
    assert (same["id"], same["severity"]) == (finding["id"], "critical")
    assert same["acknowledged"]["note"] == "it leaked [erased], sadly"
    left = b"".join(blank(each) if KEY.encode() in each else each for each in agent.session.records)
    assert sentinel.restored() == {agent.session.name: left}
    assert independent.restore(independent.verify(sentinel.store)) == {agent.session.name: (True, [left])}
    assert eraser.holders(KEY[:8]) == set()
    assert [(each["reason"], each["note"]) for each in eraser.verified()] == [("secret", "ticket 7")]
    shown = sentinel("verify", "--checkpoint", sentinel.scratch / "kept")
    assert (shown.returncode, "erased a secret" in shown.stdout) == (0, True)


def test_host_evidence_that_comes_after_an_erasure_accuses_nobody_of_the_erased_call(sentinel, home, eraser):
    stage = Stage(home)
    agent = stage.agent()
    agent.call(f"deploy {KEY}")
    agent.session.add("user", timestamp=stage.stamp(), message={"role": "user", "content": "Next."})
    stage.tick(900)
    agent.call("whoami", ran=False)
    stage.end(agent.pid, 1)
    sentinel.scan()
    eraser.secret()

    found = sentinel.scan("--host-log", stage.audit_log(sentinel.scratch / "audit.log"), "--uid", UID)

    assert [(each["kind"], each["commands"]) for each in found] == [("fabricated-call", ["whoami"])]


def test_a_write_by_an_erased_call_is_not_reported_again(sentinel, home, eraser):
    stage = Stage(home)
    stage.now = int(time.time()) - 60
    agent = stage.agent()
    agent.call(f"tee {KEY}")
    *_, (moment, _, pid, parent, _) = (each for each in stage.events if each[1] == "exec")
    stage.events.insert(-2, (moment, "open", pid, parent, ("/usr/bin/tee", str(agent.session.path), os.O_WRONLY)))
    stage.start(agent.pid, wrapper("sleep 1"))  # its call may yet come, so these events are judged again
    stage.verdicts(sentinel)
    (finding,) = eraser.findings()

    eraser.secret()

    sentinel.scan()
    assert [(each["id"], each["kind"]) for each in eraser.findings()] == [(finding["id"], "foreign-write")]


def test_a_daemon_goes_on_sealing_and_still_catches_an_edit(sentinel, home, eraser):
    session = home.session("ls", "pwd")
    with sentinel.daemon():
        session.run("cat .env", output=f"TOKEN={KEY}")
        other = "an0ther-Secret"
        session.reply(f"And {other}.")
        assert eraser.secret()["paths"] == [session.name]
        eraser.secret(other)
        assert eraser.holders(KEY) == eraser.holders(other) == set()
        session.run("date")
        assert sentinel.scan() == []
        left = [*session.records[:6], *map(blank, session.records[6:8]), *session.records[8:]]
        assert sentinel.restored() == {session.name: b"".join(left)}
        assert eraser.holders(KEY) == set()

        home.replace(session.name, session.without(8, 9))  # in one step, which the daemon cannot see half of
        wait_for(lambda: [each["severity"] for each in sentinel.findings()] == ["critical"], "the cut")
    assert len(eraser.verified()) == 2
    assert KEY not in sentinel.log.read_text()


def test_it_is_found_in_every_form_of_file_and_every_generation(sentinel, home, eraser):
    secret = 'pä"ss\\w0rd/<9>'
    row, clean = {"text": f"a {secret} b"}, lines({"clean": 1})
    kept = ".claude/projects/-work/memory"
    rollout = ".codex/sessions/2026/01/02/rollout-2026-01-02T03-04-05-0199a000-0000-7000-8000-000000000001.jsonl.zst"
    files = {
        f"{kept}/wide.md": f"before\r\n{secret}\r\n".encode("utf-16"),
        f"{kept}/plain.md": f"before\nkey: {secret}\nafter\n".encode(),
        f"{kept}/large.md": b"x\n" * (2**19 - 3) + f"{secret}\nafter\n".encode(),  # across two bodies
        ".claude/history.jsonl": clean + lines({"nested": json.dumps(row)}) + clean,
        ".gemini/tmp/abc/chats/session-1.json": json.dumps({"sessionId": "g1", "messages": [row]}, indent=2).encode(),
        rollout: zstandard.compress(lines(row) * 50),
    }
    for name, content in files.items():
        home.write(name, content)
    sentinel.scan()
    home.write(f"{kept}/plain.md", b"before\nkey: gone\nafter\n")
    sentinel.scan()
    before = eraser.findings()
    (sentinel.scratch / "secret").write_text(f"{secret}\r\n", encoding="utf-16")

    done = eraser.run("--secret-file", sentinel.scratch / "secret", "--yes", "--json")

    assert json.loads(done.stdout)["paths"] == sorted(files)
    for name in files:
        os.utime(home / name)
    sentinel.scan()
    restored = sentinel.restored()
    assert [name for name, content in restored.items() if b"w0rd" in content.replace(b"\0", b"")] == []
    assert restored[f"{kept}/plain.md"] == b"before\nkey: gone\nafter\n"
    assert restored[f"{kept}/large.md"].endswith(b"x\n" + bytes(len(secret.encode())) + b"\nafter\n")
    assert restored[f"{kept}/wide.md"].decode("utf-16").startswith("before\r\n\0")
    assert set(restored[rollout]) == {0}
    assert "g1" in [session["id"] for session in sentinel.rows("sessions")]
    assert eraser.findings() == before
    eraser.verified()


def test_taking_the_erased_record_out_of_the_file_is_explained(sentinel, home, eraser):
    session = home.session("ls", f"login {KEY}", "pwd")
    sentinel.scan()
    eraser.secret()
    home.replace(session.name, session.written.replace(KEY.encode(), b"XXX"))

    assert sentinel.scan() == []
    assert "an erasure" in eraser.findings()[0]["explanation"]
    assert sentinel.restored()[session.name] == session.path.read_bytes()


def test_a_name_that_holds_it_is_erased_once_the_file_has_gone(sentinel, home, eraser):
    path = home.write(home.session("ls").side_file(f"tool-results/{KEY}.txt"), b"harmless")
    sentinel.scan()
    refused = eraser.run("--secret", "--yes", piped=KEY)
    assert (refused.returncode, "Rename or delete" in refused.stderr, KEY in refused.stderr) == (3, True, False)

    path.rename(path.with_name("renamed.txt"))
    sentinel.scan()
    eraser.secret()

    assert sentinel.scan() == []
    assert eraser.holders(KEY) == set()
    assert b"harmless" in sentinel.restored().values()


def test_what_is_refused_or_only_tried_changes_nothing(sentinel, home, eraser):
    session = home.session(f"login {KEY}")
    sentinel.scan()
    before = independent.verify(sentinel.store)
    for arguments, piped, message in [
        (["--secret", KEY], "", "takes no value"),
        ([], "", "Give one of"),
        (["--secret"], KEY, "--yes"),
        (["--secret", "--yes"], "abc", "at least 6"),
        (["--secret", "--yes"], "confirmed", "store's own format"),
        (["--secret", "--yes", "--note", f"it was {KEY}"], KEY, "holds the secret"),
        (["--secret", "--yes"], str(home.path), "watched or excluded folder"),
        (["nothing", "--yes"], "", "No session's id"),
    ]:
        done = eraser.run(*arguments, piped=piped)
        assert (done.returncode, message in done.stderr, KEY in done.stderr) == (3, True, False), done.stderr
    tried = eraser.run("--secret", "--dry-run", piped=KEY)
    assert (session.name in tried.stdout, KEY in tried.stdout) == (True, False)
    assert "does not hold" in eraser.run("--secret", "--yes", piped="never-written").stdout
    assert independent.verify(sentinel.store) == before


@pytest.mark.parametrize("replayed", [False, True], ids=["no-order", "an-old-order"])
def test_a_body_that_is_replaced_without_the_operator_is_tampering(sentinel, home, eraser, replayed):
    home.session(f"login {KEY}")
    sentinel.scan()
    eraser.secret()
    with closing(Writer.open(sentinel.store)) as writer:
        order = next(writer.reader.of_kind(Kind.OPERATOR, newest_first=True))
        (number,) = writer.reader.erasures.stand_ins()
        forged = StandIn(number, writer.reader.body(number).replace(b"Tidy", b"Burn"))
        writer.erase([], "secret", stand_ins=[forged], order=Draft(Kind.OPERATOR, order.body) if replayed else None)

    done = sentinel("verify")

    assert (done.returncode, "operator signed" in done.stdout) == (2, True)


def test_an_erasure_of_several_orders_is_listed_as_one_and_an_orders_own_note_can_be_erased(
    sentinel, home, eraser, monkeypatch
):
    monkeypatch.setattr(plan, "_CUTS_PER_ORDER", 2)
    for _ in range(5):
        home.session(f"login {KEY}")
    sentinel.scan()
    store = Store.at(sentinel.store)
    signer = actions.unlock(store, lambda _: "correct horse")
    prepared = erasures.prepare(store, Secret(KEY))
    erasures.erase(store, signer, prepared, "pasted-by-mistake")
    assert len(list(prepared.plan.parts())) == 3
    with pytest.raises(SentinelError, match="erased meanwhile"):
        erasures.erase(store, signer, prepared, "")

    eraser.secret("pasted-by-mistake")

    assert eraser.holders(KEY) == eraser.holders("pasted-by-mistake") == set()
    assert [(each["entries"], each["note"]) for each in eraser.verified()] == [(5, "[erased]"), (3, "")]


def test_root_erases_from_a_stopped_services_store_and_leaves_it_the_services(sentinel, home, eraser):
    need_root()
    home.session(f"login {KEY}")
    sentinel.scan()
    account, signer = home.owner + 1, Signer("sentinel-operator", bytes(32))
    for path in (sentinel.store, *sentinel.store.iterdir()):
        os.chown(path, account, account)
    store = Store(sentinel.store, sentinel.store / "daemon.sock", isolated_for=home.owner)
    actions.submit(store, Enrolment(str(signer.verifier), "root"))

    erasures.erase(store, signer, erasures.prepare(store, Secret(KEY)), "")

    assert erasures.finish_scrubbing(store)
    assert {path.stat().st_uid for path in sentinel.store.iterdir()} == {account}
    assert eraser.holders(KEY) == set()


def test_a_reader_that_keeps_old_copies_alive_is_reported_and_the_work_is_finished_later(
    sentinel, home, eraser, monkeypatch
):
    monkeypatch.setattr(erasures, "_SCRUB_SECONDS", 0.3)
    home.session(f"login {KEY}")
    sentinel.scan()
    store = Store.at(sentinel.store)
    signer = actions.unlock(store, lambda _: "correct horse")
    with closing(Reader.open(store.path)) as reader, reader.snapshot():
        erasures.erase(store, signer, erasures.prepare(store, Secret(KEY)), "")
        assert not erasures.finish_scrubbing(store)

    done = eraser.secret()

    assert (done["entries"], done["scrubbed"], eraser.holders(KEY)) == (0, True, set())


def test_a_new_fabrication_opens_a_finding_whose_acknowledged_call_was_erased(sentinel, home, eraser):
    stage = Stage(home)
    agent = stage.agent()
    agent.call("ls")
    agent.call(f"deploy {KEY}", ran=False)
    stage.end(agent.pid, 1)
    stage.verdicts(sentinel)
    sentinel("ack", sentinel.findings()[0]["id"], *eraser.phrase)
    eraser.secret()
    for _ in range(3):  # past the end of the first log
        stage.tick(900)
        stage.start(1, ["true"])
    agent.pid = stage.start(1, [CLAUDE])
    agent.session.add("user", timestamp=stage.stamp(), message={"role": "user", "content": "Next."})
    agent.call("pwd")
    agent.call("pytest", ran=False)

    assert stage.verdicts(sentinel)[-1] == "fabricated"

    assert [each["count"] for each in sentinel.findings() if each["kind"] == "fabricated-call"] == [2]
