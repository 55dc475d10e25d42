"""Seeded erasures of every kind, straight on a ledger, each followed by a comparison with a new index."""

import re
from contextlib import closing, suppress

from sentinel.erasure import orders
from sentinel.erasure.secret_plan import SecretPlanner
from sentinel.erasure.secrets import Secret
from sentinel.erasure.session_plan import SessionPlanner
from sentinel.index import comparison, database, erasing, schema
from sentinel.index.builder import Builder
from sentinel.ledger.writer import StandIn, Writer
from sentinel.model.entries import Kind
from sentinel.model.erasure import Reason
from sentinel.model.errors import SentinelError

DROPPABLE = (Kind.DATA, Kind.HOST, Kind.VERDICT, Kind.WITNESS, Kind.PROCESSES)


def _carry_out(writer, plan):
    for part in plan.parts():
        stand_ins = [orders._stand_in(writer.reader, cut) for cut in part.cuts]
        writer.erase(part.drops, plan.what, stand_ins=stand_ins, scrub="no")


def session(writer, db, random):
    names = [name for (name,) in db.execute("SELECT session FROM files WHERE session IS NOT NULL ORDER BY id")]
    _carry_out(writer, SessionPlanner(random.choice(names), db, writer.reader, set()).plan(writer.reader, 0))


def secret(writer, db, random):
    """Any text of a command, a call's id, a path or a memory."""
    texts = "SELECT command FROM calls UNION SELECT id FROM calls UNION SELECT path FROM touches"
    found = re.findall(r"[\w .-]{8,40}", "\n".join(text or "" for (text,) in db.execute(texts)))
    with suppress(SentinelError):  # it is in a file's name
        wanted = Secret(random.choice([*found, "Use tabs, always"]))
        _carry_out(writer, SecretPlanner(wanted, db, set()).plan(writer.reader, 0))


def expiry(writer, db, random):
    """Any bodies of one kind, which is more than retention would choose."""
    kept = [each for each in writer.reader.entries(0, writer.size) if each.kind in DROPPABLE and each.body]
    kind = random.choice(sorted({each.kind for each in kept} or DROPPABLE))
    numbers = [each.number for each in kept if each.kind == kind]
    writer.erase(random.sample(numbers, min(len(numbers), random.randint(1, 3))), Reason.RETENTION, scrub="no")


def recovery(writer, db, random):
    """A body is absent, as at the quota, and comes back."""
    if kept := [each for each in writer.reader.entries(0, writer.size) if each.kind == Kind.DATA and each.body]:
        entry = random.choice(kept)
        writer.erase([entry.number], Reason.QUOTA, scrub="no")
        assert_updated_in_place(writer.reader)
        writer.erase((), Reason.RECOVERED, stand_ins=[StandIn(entry.number, entry.body)], scrub="no")


def assert_updated_in_place(ledger):
    if database.fit(ledger.store, ledger) is database.Fit.OUTDATED:
        assert erasing.update(ledger.store, ledger)
    with closing(database.writable(ledger.store, ledger)) as db, closing(database.temporary()) as anew:
        for each in (db, anew):
            with closing(Builder(each, ledger)) as builder:
                builder.catch_up(ledger.size())
        table = comparison.differing(db, anew, schema.TABLES, renumbered=True)
        assert not table, (table, set(db.execute(query := f"SELECT * FROM {table}")) ^ set(anew.execute(query)))


def erase_and_compare(store, random, kinds):
    with closing(Writer.open(store)) as writer:
        assert_updated_in_place(writer.reader)
        for kind in kinds:
            with closing(database.readable(store, writer.reader, maintained=False)) as db:
                kind(writer, db, random)
            assert_updated_in_place(writer.reader)
