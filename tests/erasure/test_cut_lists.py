"""A sealed finding lists only some of its sessions and calls. No decision rests on those lists."""

import shutil
from contextlib import closing

from sentinel.index.rulings import decode_ruling
from sentinel.ledger.reader import Reader
from sentinel.model.clock import DAY, now
from sentinel.model.entries import Kind
from sentinel.service.erasure import outlook


def test_an_open_finding_spares_and_is_found_by_sessions_that_it_does_not_list(sentinel, home, monkeypatch):
    sessions = [home.session("ls") for _ in range(2005)]
    sentinel.scan()
    shutil.rmtree(home / ".claude/projects")
    (finding,) = sentinel.scan()
    *_, ruling = [each for each in sealed_findings(sentinel) if each.kind == "transcript-deleted"]
    (unlisted, *_) = [each for each in sessions if each.id not in ruling.sessions]

    assert [each["id"] for each in sentinel.rows("findings", "--session", unlisted.id)] == [finding["id"]]
    assert len(sentinel.rows("sessions", "--kind", "transcript-deleted")) == len(sessions)
    assert len(sentinel.rows("calls", "--kind", "transcript-deleted")) == len(sessions)
    sentinel.configure("[retention]\nmax_days = 5\n")
    with monkeypatch.context() as patch:
        patch.setattr(outlook.clock, "now", lambda: now() + 10 * DAY)
        (due,) = sentinel.rows("retention")
    assert (due["expiring"], len(due["spared"])) == ([], len(sessions))
    assert sentinel.rows("verify", "--deep")[0]["state"] == "intact"


def sealed_findings(sentinel):
    with closing(Reader.open(sentinel.store)) as ledger:
        return list(filter(None, (decode_ruling(each.body).finding for each in ledger.of_kind(Kind.FINDING))))
