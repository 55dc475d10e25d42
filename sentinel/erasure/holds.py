"""The sessions that an operator has put on hold."""

from sentinel.ledger.operators import signed_actions
from sentinel.ledger.reader import Reader
from sentinel.model.clock import rfc3339
from sentinel.model.erasure import Hold, HoldView


def holds(ledger: Reader) -> dict[str, HoldView]:
    """By session."""
    held: dict[str, HoldView] = {}
    for entry, order in signed_actions(ledger):
        for session in order.sessions if isinstance(order, Hold) else ():
            held.pop(session, None)
            if isinstance(order, Hold) and not order.release:
                held[session] = HoldView(session, rfc3339(entry.time), order.by, order.note)
    return held
