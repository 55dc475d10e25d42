"""A sealed finding lists only some of its sessions and calls. No decision rests on those lists."""

import shutil
from contextlib import closing

import pytest
from msgspec.structs import replace

from sentinel.index import database, findings
from sentinel.index import round as rounds
from sentinel.index.record import Record
from sentinel.ledger.writer import Writer
from sentinel.model import clock
from sentinel.model.runs import Horizon


@pytest.mark.parametrize("known_by", ["further entries", "their changes, as in format 1"])
def test_an_open_finding_spares_and_is_found_by_sessions_that_it_does_not_list(
    sentinel, home, eraser, monkeypatch, known_by
):
    sessions = [home.session("ls") for _ in range(findings.LISTED + 5)]
    sentinel.scan()
    shutil.rmtree(home / ".claude/projects")
    (first,) = sentinel.scan()
    sentinel.rows("ack", first["id"], *eraser.phrase)
    # The same loss is raised again, with room for fewer sessions.
    monkeypatch.setattr(rounds, "_MAX_SESSIONS", findings.LISTED)
    with closing(Writer.open(sentinel.store)) as writer:
        with closing(database.readable(sentinel.store, writer.reader, maintained=False)) as db:
            whole = replace(findings.select(db, "id = ?", first["id"])[0].finding, key="again")
            round = rounds.Round(Record(db, writer.reader), 0, Horizon(writer.size, clock.now(), True), None)
            round.report(whole, () if known_by == "further entries" else whole.evidence)
        writer.append(round.drafts if known_by == "further entries" else round.drafts[:1])

    assert len(sentinel.rows("findings", "--session", whole.sessions[-1])) == 1
    assert len(sentinel.rows("calls", "--kind", "transcript-deleted")) == len(sessions)
    assert sentinel.rows("verify", "--deep")[0]["state"] == "intact"
    sentinel.configure("[retention]\nmax_days = 5\n")
    later = clock.now() + 10 * clock.DAY
    monkeypatch.setattr(clock, "now", lambda: later)
    (due,) = sentinel.rows("retention")
    assert (due["expiring"], len(due["spared"])) == ([], len(sessions))
