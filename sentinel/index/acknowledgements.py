"""Writes operators' enrolments and actions into the tables."""

import sqlite3

from sentinel.index import findings, notices
from sentinel.index.notices import Detail, What
from sentinel.ledger.operators import Operators
from sentinel.model.actions import Ack, Enrolment, decode_operator_record
from sentinel.model.clock import rfc3339
from sentinel.model.entries import Entry


def add_operator_record(db: sqlite3.Connection, entry: Entry, operators: Operators) -> None:
    if isinstance(record := decode_operator_record(entry.body or b""), Enrolment):
        replaces = operators.key_before(entry.number) is not None and not record.expected
        db.execute("INSERT INTO operators VALUES (?, ?)", (entry.number, record.key))
        notices.add(db, entry, What.ENROLLED, Detail(record.by, count=int(replaces)))
    elif isinstance(action := operators.action(entry), Ack):
        _add_ack(db, entry, action)


def _add_ack(db: sqlite3.Connection, entry: Entry, ack: Ack) -> None:
    for seen in ack.findings:
        for filed in findings.select(db, "id = ?", seen.id):
            same = rfc3339(filed.raised) == seen.raised
            if same and filed.finding.count <= seen.count and filed.finding.severity.rank <= seen.severity.rank:
                row = (seen.id, entry.number, entry.time, ack.by, ack.note, ack.false_alarm)
                db.execute("INSERT OR REPLACE INTO acks VALUES (?, ?, ?, ?, ?, ?)", row)
