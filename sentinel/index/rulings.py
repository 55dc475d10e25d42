"""Writes sealed verdicts and findings, and operators' enrolments and acknowledgements, into the tables."""

import sqlite3

import msgspec

from sentinel.index import findings, notices
from sentinel.index.notices import Detail, What
from sentinel.ledger.operators import Operators
from sentinel.model.actions import Ack, Enrolment, decode_operator_record
from sentinel.model.calls import Judgement, Unclaimed
from sentinel.model.clock import rfc3339
from sentinel.model.entries import Entry
from sentinel.model.findings import Ruling

_HALF_DIGEST = 12
decode_verdict = msgspec.json.Decoder(Judgement | Unclaimed).decode
decode_ruling = msgspec.json.Decoder(Ruling).decode
_VERDICT = f"INSERT OR REPLACE INTO verdicts VALUES (?{', ?' * 11})"
_CLAIM = "UPDATE witnessed SET claimed = EXISTS (SELECT 1 FROM verdicts WHERE report = ?1) WHERE number = ?1"
_SUBJECT = "INSERT OR IGNORE INTO subjects VALUES (?, ?, ?)"
_SUBJECT_OF_A_CHANGE = (
    "INSERT OR IGNORE INTO subjects SELECT ?, session, ? FROM notices n JOIN files f ON f.id = n.file"
    " WHERE n.entry = ? AND session IS NOT NULL"
)


def add_verdict(db: sqlite3.Connection, entry: Entry) -> None:
    ruled = decode_verdict(entry.body or b"")
    listed = (entry.number, ruled.call if isinstance(ruled, Judgement) else None, ruled.launch)
    db.execute("INSERT INTO verdict_entries VALUES (?, ?, ?)", listed)
    if isinstance(ruled, Unclaimed):
        row = (ruled.launch, ruled.agent, ruled.process, ruled.explanation, entry.number)
        db.execute("INSERT OR REPLACE INTO unclaimed VALUES (?, ?, ?, ?, 0, ?)", row)
        return
    evidence = ",".join(map(str, ruled.evidence))
    # An early verdict holds half of the digest, and is on the first of the calls that share that half.
    whole = len(ruled.digest) > _HALF_DIGEST
    named = "+id = ? AND agent = ? AND digest = ?" if whole else "id = ? AND agent = ? AND substr(digest, -12) = ?"
    verdict = (str(ruled.verdict), ruled.reason, ruled.launch, ruled.process, evidence, entry.number, ruled.tied)
    witness = ruled.witness
    host = ruled.host if witness else ruled
    accounts = (
        host and str(host.verdict),
        host and host.reason,
        witness and witness.report,
        witness and witness.silent,
    )
    query = f"SELECT number, report FROM calls LEFT JOIN verdicts ON call = number WHERE {named} ORDER BY 1 LIMIT 1"
    call, replaced = db.execute(query, (ruled.call, ruled.agent, ruled.digest)).fetchone() or (None, None)
    if call is not None:
        db.execute(_VERDICT, (call, *verdict, *accounts))
    for report in {replaced, witness and witness.report} - {None}:
        db.execute(_CLAIM, (report,))
    db.execute("UPDATE unclaimed SET claimed = 1, entry = ? WHERE launch = ?", (entry.number, ruled.launch))


def mark_ruled(db: sqlite3.Connection, ruling: Ruling) -> None:
    db.executemany("UPDATE notices SET ruled = 1 WHERE entry = ?", [(number,) for number in ruling.changes])


def add_ruling(db: sqlite3.Connection, entry: Entry) -> None:
    ruling = decode_ruling(entry.body or b"")
    mark_ruled(db, ruling)
    for filed in findings.select(db, "key = ?", ruling.more.key) if ruling.more else ():
        assert ruling.more
        db.executemany(_SUBJECT, [(filed.finding.agent or "", each, filed.id) for each in ruling.more.sessions])
    if not (finding := ruling.finding):
        return
    number, raised = entry.number, entry.time
    for known in findings.select(db, "key = ?", finding.key):
        number, raised = known.id, known.raised
        if finding.count > known.finding.count or finding.severity.rank > known.finding.severity.rank:
            db.execute("DELETE FROM acks WHERE finding = ?", (number,))
    severity, body = str(finding.severity), msgspec.json.encode(finding)
    row = (number, finding.key, finding.kind, severity, finding.time, raised, entry.time, entry.number, body)
    db.execute("INSERT OR REPLACE INTO findings VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
    subjects = [(finding.agent or "", session, number) for session in finding.sessions]
    db.executemany(_SUBJECT, subjects)
    if findings.is_cut(finding.sessions):  # format 1 names the rest only by their changes
        db.executemany(_SUBJECT_OF_A_CHANGE, [(finding.agent or "", number, entry) for entry in ruling.changes])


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
