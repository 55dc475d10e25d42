"""Operators' actions, read from the ledger alone."""

from collections.abc import Iterator
from contextlib import suppress

import msgspec

from sentinel.ledger.note import Verifier, open_note
from sentinel.ledger.reader import Reader
from sentinel.model.actions import Enrolment, decode_operator_record
from sentinel.model.clock import rfc3339
from sentinel.model.entries import Entry, Kind
from sentinel.model.erasure import Erase, Hold, HoldView

_decode = msgspec.json.Decoder(Erase | Hold).decode


def texts(ledger: Reader) -> Iterator[tuple[Entry, str]]:
    """Each action that counts, as the line of JSON that was signed."""
    records = [(entry, decode_operator_record(entry.body)) for entry in ledger.of_kind(Kind.OPERATOR) if entry.body]
    keys, enrolled = [record.key for _, record in records if isinstance(record, Enrolment)], 0
    for entry, record in records:
        if isinstance(record, Enrolment):
            enrolled += 1
            continue
        # One that lost a secret was signed again, perhaps by a later operator.
        for key in keys[enrolled - 1 : None if entry.resealed else enrolled] if enrolled else ():
            with suppress(ValueError):  # it is not that key's
                yield entry, open_note(record.note, Verifier.parse(key))
                break


def orders(ledger: Reader) -> Iterator[tuple[Entry, Erase | Hold]]:
    for entry, text in texts(ledger):
        with suppress(msgspec.DecodeError):  # an action of another type
            yield entry, _decode(text)


def holds(ledger: Reader) -> dict[str, HoldView]:
    """By session."""
    held: dict[str, HoldView] = {}
    for entry, order in orders(ledger):
        for session in order.sessions if isinstance(order, Hold) else ():
            held.pop(session, None)
            if isinstance(order, Hold) and not order.release:
                held[session] = HoldView(session, rfc3339(entry.time), order.by, order.note)
    return held
