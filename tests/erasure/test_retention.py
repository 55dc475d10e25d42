"""Retention and the quota, through the real program."""

import base64
import os
import random
import sqlite3
from contextlib import closing

from sentinel.config import RetentionSettings
from sentinel.erasure import retention
from sentinel.index import schema
from sentinel.ledger.reader import Reader
from sentinel.ledger.writer import Writer
from sentinel.model import clock
from sentinel.model.entries import Kind
from tests.erasure.erasing import KEY
from tests.rig.waiting import wait_for
from tests.simulator import backdate
from tests.staging import UID, Stage


def noise(size):
    return base64.b64encode(random.Random(size).randbytes(size * 3 // 4)).decode()


def whole(sentinel, *sessions):
    restored = sentinel.restored()
    return [restored[session.name] == session.written for session in sessions]


def test_old_sessions_expire_only_when_asked_and_not_with_a_hold_or_an_open_finding(sentinel, home, eraser):
    old, held, cut = (home.session(command, days_old=20) for command in (f"login {KEY}", "ls", "pwd"))
    young = home.session("ls", days_old=5)
    memory = home.write(".claude/projects/-work/memory/MEMORY.md", b"kept\n", days_old=100)
    sentinel.scan()
    sentinel("hold", held.id, *eraser.phrase)
    cut.path.unlink()
    (finding,) = sentinel.scan()
    assert whole(sentinel, old) == [True]

    sentinel.configure("[retention]\nmax_days = 10\n")
    (due,) = sentinel.rows("retention")
    assert (due["expiring"], due["spared"]) == ([old.id], sorted([held.id, cut.id]))
    assert "Retention removed 1 session" in sentinel("scan").stderr

    assert whole(sentinel, old, held, cut, young) == [False, True, True, True]
    assert sentinel.restored()[str(memory.relative_to(home.path))] == b"kept\n"
    assert eraser.holders(KEY) == set()
    assert "had already expired" in sentinel("hold", old.id, *eraser.phrase).stderr
    backdate(old.path, 19)
    assert sentinel.scan() == [finding]
    assert eraser.holders(KEY) == set()

    sentinel("ack", finding["id"], *eraser.phrase)
    old.path.unlink()
    assert sentinel.scan() == []
    assert whole(sentinel, held, cut, young) == [True, False, True]
    assert [(each["reason"], each["by"]) for each in eraser.verified()] == [("retention", None)]


def test_size_takes_the_oldest_first_and_a_flood_pushes_out_nothing_recent(sentinel, home):
    sessions = [home.session(days_old=days) for days in (90, 60, 40, 3)]
    for size, session in enumerate(sessions, 1_200_000):
        session.reply(noise(size))
    sentinel.configure("[retention]\nmax_mib = 3\n")
    with sentinel.daemon():
        wait_for(lambda: "Retention removed" in sentinel.log.read_text(), "the expiry")
        assert sentinel.scan() == []
        assert whole(sentinel, *sessions) == [False, False, True, True]

    home.session().reply(noise(8_000_000))
    sentinel.scan()
    assert whole(sentinel, *sessions) == [False, False, False, True]


def test_host_events_and_verdicts_expire_with_their_session_and_stay_with_a_held_one(sentinel, home, eraser):
    stage = Stage(home)
    agent = stage.agent()
    agent.call(f"login {KEY}")
    assert stage.verdicts(sentinel) == ["confirmed"]

    def expired(days):
        with closing(Reader.open(sentinel.store)) as ledger, closing(sqlite3.connect(index)) as db:
            then = clock.now() + days * clock.DAY
            return retention.expired(sentinel.store, ledger, db, RetentionSettings(max_days=10), then, None).entries

    index = sentinel.store / schema.FILE_NAME
    assert expired(9) == []
    sentinel("hold", agent.session.id, *eraser.phrase)
    sentinel.scan()
    assert expired(11) == []
    sentinel("hold", "--release", agent.session.id, *eraser.phrase)
    sentinel.scan()
    with closing(Writer.open(sentinel.store)) as writer:
        writer.erase(expired(11), "retention")

    stage.tick(7200)
    stage.agent().call("ls")
    assert stage.verdicts(sentinel) == ["confirmed"]
    assert eraser.findings() == []
    assert eraser.holders(KEY) == set()
    eraser.verified()


def test_at_the_quota_hashes_still_catch_an_edit_and_the_rest_is_kept_once_there_is_room(sentinel, home, eraser):
    sentinel.configure("[retention]\nquota_mib = 2\n")
    early = home.session("ls")
    sentinel.scan()
    flood, edited = home.session(), home.session()
    flood.reply(noise(9_000_000))
    call = flood.run("pwd")
    assert flood.name in sentinel.scan()[0]["paths"]
    edited.reply("a" * 1_500_000)
    (finding,) = sentinel.scan()

    assert (finding["kind"], finding["severity"], edited.name in finding["paths"]) == ("store-quota", "warning", True)
    assert (sentinel.store / "ledger.db").stat().st_size < 2.5 * 2**20
    assert whole(sentinel, early, flood, edited) == [True, False, False]
    assert sentinel.rows("retention")[0]["unkept_bytes"] > 6_000_000
    assert [each["reason"] for each in eraser.verified()] == ["quota"]

    os.utime(flood.path)
    home.write(edited.name, edited.written.replace(b"aaaa", b"aaab", 1))
    assert [each["paths"] for each in sentinel.scan() if each["kind"] != "store-quota"] == [[edited.name]]

    sentinel.configure("[retention]\nquota_mib = 50\n")
    sentinel.scan()
    assert whole(sentinel, flood) == [True]
    assert sentinel.restored()[edited.name] == edited.path.read_bytes()
    assert call in [each["id"] for each in sentinel.rows("calls")]
    assert [each["reason"] for each in eraser.verified()] == ["quota", "recovered"]


def test_near_the_quota_it_warns_once_and_keeps_everything(sentinel, home):
    session = home.session()
    session.reply(noise(12_000_000))
    sentinel.scan()
    sentinel.configure(f"[retention]\nquota_mib = {sentinel.rows('retention')[0]['bytes'] // 2**20 + 1}\n")

    (warning,) = sentinel.scan()

    assert "of its quota" in warning["summary"]
    assert sentinel.scan() == [warning]
    assert whole(sentinel, session) == [True]
    with sentinel.daemon():
        assert any("its quota" in note for note in sentinel.notes())


def test_host_events_that_were_not_kept_are_a_gap_and_accuse_nobody(sentinel, home, eraser):
    stage = Stage(home)
    agent = stage.agent()
    agent.call("ls")
    home.session().reply(noise(3_000_000))
    assert stage.verdicts(sentinel) == ["confirmed"]
    agent.call("pwd")
    sentinel.scan()

    sentinel.configure("[retention]\nquota_mib = 1\n")
    (finding,) = sentinel.scan("--host-log", stage.audit_log(sentinel.scratch / "audit.log"), "--uid", UID)
    sentinel.configure("")
    agent.call("date")

    assert "the host's events" in finding["summary"]
    assert stage.verdicts(sentinel)[:2] == ["confirmed", "unverifiable"]
    assert sentinel.findings() == [finding]
    with closing(Reader.open(sentinel.store)) as ledger:
        assert None in [entry.body for entry in ledger.of_kind(Kind.HOST)]
    eraser.verified()


def test_a_size_limit_that_the_quota_would_never_let_it_reach_is_refused(sentinel):
    sentinel.configure("[retention]\nmax_mib = 10\nquota_mib = 10\n")
    assert "`max_mib` must be below `quota_mib`" in sentinel("scan").stderr
