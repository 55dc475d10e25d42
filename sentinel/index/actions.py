"""Writes operators' enrolments and actions into the tables."""

import sqlite3

import msgspec

from sentinel.index import findings, notices
from sentinel.index.notices import Detail, What
from sentinel.ledger.note import Verifier, open_note
from sentinel.model.actions import Ack, Action, Enrolment, SignedAction, decode_operator_record
from sentinel.model.clock import rfc3339
from sentinel.model.entries import Entry

_decode = msgspec.json.Decoder(Action).decode


def opened(action: SignedAction, key: str) -> Action:
    """Raises ValueError unless that key signed it."""
    try:
        return _decode(open_note(action.note, Verifier.parse(key)))
    except msgspec.DecodeError as error:
        raise ValueError(f"it is no action ({error})") from None


def add_operator_record(db: sqlite3.Connection, entry: Entry) -> None:
    record = decode_operator_record(entry.body or b"")
    (key,) = db.execute("SELECT key FROM operators ORDER BY entry DESC LIMIT 1").fetchone() or (None,)
    if isinstance(record, Enrolment):
        db.execute("INSERT INTO operators VALUES (?, ?)", (entry.number, record.key))
        notices.add(db, entry, What.ENROLLED, Detail(record.by, count=int(key is not None and not record.expected)))
        return
    try:
        action = opened(record, key or "")
    except ValueError:
        return  # the daemon seals no such action, so whoever did could write the ledger, and is not obeyed
    if isinstance(action, Ack):
        _add_ack(db, entry, action)


def _add_ack(db: sqlite3.Connection, entry: Entry, ack: Ack) -> None:
    for seen in ack.findings:
        for filed in findings.select(db, "id = ?", seen.id):
            same = rfc3339(filed.raised) == seen.raised
            if same and filed.finding.count <= seen.count and filed.finding.severity.rank <= seen.severity.rank:
                row = (seen.id, entry.number, entry.time, ack.by, ack.note, ack.false_alarm)
                db.execute("INSERT OR REPLACE INTO acks VALUES (?, ?, ?, ?, ?, ?)", row)
