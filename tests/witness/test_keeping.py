"""Reports are excluded, erased, expired and bundled with their session."""

import random
import zipfile

from sentinel.api.erasures import reading
from sentinel.config import RetentionSettings
from sentinel.config.store import Store
from sentinel.erasure import retention
from sentinel.model import clock
from sentinel.model.entries import Kind
from sentinel.model.witness import Listening
from tests.erasure.erasing import KEY, Eraser
from tests.program import stop
from tests.rig.waiting import wait_for


def test_an_excluded_projects_reports_are_never_sealed(sentinel, home, witnesses):
    w, private = witnesses, home.folder("private")
    sentinel.configure(f'excluded_projects = ["{private}"]\n')
    watched, excluded = home.session("ls"), home.session("ls", project=str(private))
    with sentinel.daemon() as daemon:
        claude = w.start("claude")
        claude(w.hook(watched.id, "went there", cwd=str(private)))
        claude(w.hook(excluded.id, "came out"))
        claude(w.hook("new", "began there", cwd=str(private)))
        claude(w.hook("new", "and left"))
        claude(w.hook("other", "elsewhere"))
        w.start("codex", cwd=private)(w.export("one", "exported there"))
        w.start("codex")(w.export("two", "exported"))
        assert stop(daemon) == 0
    assert set(w.texts()) == {"went there", "elsewhere", "exported"}


def test_reports_go_with_their_session(sentinel, home, witnesses):
    w, eraser = witnesses, Eraser(sentinel)
    kept, erased = home.session(f"echo {KEY}"), home.session("pwd")
    with sentinel.daemon() as daemon:
        claude = w.start("claude")
        claude(w.hook(kept.id, f"kept {KEY}"))
        claude(w.hook(erased.id, "to be erased"))
        claude(w.hook("unrecorded", "with no transcript"))
        w.wait_for("with no transcript")
        eraser.secret()
        claude(w.hook(kept.id, f"again {KEY}"))
        assert stop(daemon) == 0
    sentinel.rows("export", kept.id, "--out", bundle := sentinel.scratch / "bundle.zip")
    assert sentinel.rows("verify", bundle)[0]["state"] == "intact"
    with zipfile.ZipFile(bundle) as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert b"kept [erased]" in content and b"to be erased" not in content
    eraser.session(erased.id)
    eraser.session("unrecorded")
    assert set(w.texts()) == {"kept [erased]", f"again {'*' * len(KEY)}"}
    assert [eraser.holders(text) for text in (KEY, "to be erased", "with no transcript")] == [set()] * 3
    assert eraser.verified()


def test_reports_count_towards_the_quota_and_expire(sentinel, home, witnesses):
    w, session = witnesses, home.session("ls")
    sentinel.configure("[retention]\nquota_mib = 1\n")
    with sentinel.daemon() as daemon:
        claude = w.start("claude")
        claude(w.hook(session.id, "small"))
        claude(w.hook("unrecorded", "also small"))
        w.wait_for("also small")
        claude(w.hook("large", random.Random(0).randbytes(490_000).hex()))
        wait_for(lambda: "agents' reports" in sentinel.wait_for_alarms("store-quota")[0]["summary"], "the finding")
        assert stop(daemon) == 0
    assert set(w.texts()) == {"small", "also small"} and w.records(Listening)
    with reading(Store.at(sentinel.store)) as (ledger, index):
        now, later = (
            retention.expired(sentinel.store, ledger, index, RetentionSettings(max_days=10), time, None)
            for time in (clock.now(), clock.now() + 11 * clock.DAY)
        )
        assert now.entries == [] and set(later.sessions) == {session.id, "unrecorded"}
        assert [ledger.head(number).kind for number in later.entries].count(Kind.WITNESS) == 2
    assert Eraser(sentinel).verified()
