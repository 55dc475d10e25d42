"""Seals a delivery for a client, which may be the agent itself."""

from itertools import islice, takewhile

from sentinel.ledger.writer import Writer
from sentinel.model import clock
from sentinel.model.entries import Kind, draft
from sentinel.model.review import Receipt
from sentinel.model.skills import Delivery

MAX_AN_HOUR = 1000


def seal_delivery(writer: Writer, delivery: Delivery) -> Receipt:
    ledger, now = writer.reader, clock.now()
    named = ledger.entries(delivery.approval, delivery.approval + 1) if 0 <= delivery.approval < writer.size else ()
    if not any(entry.kind == Kind.OPERATOR for entry in named):
        return Receipt(None, "refused", f"Entry {delivery.approval} is no approval.")
    recent = takewhile(
        lambda entry: 0 <= now - entry.time < clock.HOUR, ledger.of_kind(Kind.DELIVERY, newest_first=True)
    )
    if next(islice(recent, MAX_AN_HOUR - 1, None), None):
        return Receipt(None, "refused", f"The limit of {MAX_AN_HOUR:,} deliveries an hour has been reached.")
    writer.append([draft(Kind.DELIVERY, delivery)])
    return Receipt(str(writer.size - 1), "sealed")
