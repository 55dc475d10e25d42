"""The evidence that is sealed with a verdict. A bundle has it even where it lacks the host's own batches."""

import sqlite3

from sentinel.agents.naming import command_line
from sentinel.index.rulings import decode_verdict
from sentinel.investigate.records import Evidence, Happening, Moment
from sentinel.ledger.reader import Reader
from sentinel.model.calls import Judgement
from sentinel.model.clock import rfc3339
from sentinel.model.host import Exec, Exit
from sentinel.model.text import shorten
from sentinel.model.views import CallView

_PROCESSES, _LINE = 20, 600


def evidence_of(db: sqlite3.Connection, ledger: Reader, call: CallView) -> Evidence:
    row = db.execute("SELECT entry FROM verdicts WHERE call = ?", (call.number,)).fetchone()
    ruled = decode_verdict(body) if row and (body := ledger.body(row[0])) else None
    if not isinstance(ruled, Judgement):
        return Evidence(call.evidence, target=call.target)
    statuses = {event.pid: event.status for event in ruled.events if isinstance(event, Exit)}
    processes = [
        Moment(
            time=rfc3339(event.time),
            kind=Happening.PROCESS,
            text=shorten(command_line(event.exe, event.argv), _LINE),
            pid=event.pid,
            status=statuses.get(event.pid),
        )
        for event in ruled.events
        if isinstance(event, Exec)
    ]
    accounts = {"witness": ruled.witness.reason, "host": ruled.host.reason} if ruled.witness and ruled.host else {}
    return Evidence(call.evidence, tuple(processes[:_PROCESSES]), accounts, call.target)
