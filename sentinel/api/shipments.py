"""The store's side of an upload. All that it hands out is signed or encrypted, so the uploader needs no key."""

import sqlite3
from collections.abc import Callable, Iterable
from hashlib import sha256

from sentinel import __version__
from sentinel.alerts.message import line_for
from sentinel.config.store import Store
from sentinel.ledger import keys
from sentinel.ledger.positions import Positions
from sentinel.ledger.reader import Reader
from sentinel.model import clock
from sentinel.model.errors import SentinelError, describe
from sentinel.model.replica import Order, Parcel, Point, Shipment
from sentinel.replica import batches, finding_rows, reports


def unheld(ledger: Reader, points: Iterable[Point]) -> list[Point]:
    with ledger.snapshot():
        return list(Positions(ledger).unheld(points))


def ship(store: Store, ledger: Reader, index: Callable[[], sqlite3.Connection], order: Order) -> Shipment:
    """Builds the next upload. Its checkpoint is included even if the findings or the content cannot be."""
    problem, db = None, None
    try:
        db = index()
    except Exception as error:
        problem = f"Findings cannot be sent to the replica. {describe(error)}"
    with ledger.snapshot():
        points, now = Positions(ledger), clock.rfc3339(clock.now())
        if not (signer := keys.load_key(store.path, points.logs[-1][0].open()[0])):
            raise SentinelError("The store's signing key is missing. Its next start makes a new one.")
        findings_entries, digest, findings = points.shared_with(order.findings), None, None
        try:
            digest = (
                finding_rows.digest(db, points, findings_entries, line_for, text=order.finding_text) if db else None
            )
        except Exception as error:
            problem = f"Findings cannot be sent to the replica. {describe(error)}"
        if digest:
            findings_entries = digest.upto
        if digest and digest.lines:
            name = f"findings/date={now[:10]}/{order.number:012}-{sha256(digest.lines).hexdigest()[:16]}.jsonl"
            findings = Parcel(name, digest.lines)
        content_entries, content = points.shared_with(order.content), None
        if order.recipient and content_entries < points.entries:
            try:
                cut = batches.cut(ledger, points, content_entries, signer, order.recipient)
                content, content_entries = cut.parcel, cut.end
                problem = f"The replica lacks some content. {cut.damage}" if cut.damage else problem
            except SentinelError as error:
                problem = f"Content cannot be sent to the replica. {error}"
        report = reports.Report(
            host=order.host,
            number=order.number,
            time=now,
            version=__version__,
            protection=store.protection,
            logs=reports.reported_logs(ledger, points, order.earlier),
            findings=digest.counts if digest else None,
            open=digest.open if digest else (),
            files={each.name: sha256(each.data).hexdigest() for each in (findings, content) if each},
            findings_sent=points.after(findings_entries),
            content_sent=points.after(content_entries),
            recipient=order.recipient,
            finding_text=order.finding_text,
        )
        return Shipment(
            name=report.name,
            report=reports.sign(report, signer),
            findings=findings,
            content=content,
            entries=points.entries,
            findings_entries=findings_entries,
            findings_sent=report.findings_sent,
            content_entries=content_entries,
            content_sent=report.content_sent,
            more=bool((digest and digest.more) or (content and content_entries < points.entries)),
            problem=problem,
        )
