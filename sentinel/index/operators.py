"""Operator actions, read from the ledger itself, so that an altered index can grant nothing."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile

from sentinel.index.actions import opened
from sentinel.ledger.reader import Reader
from sentinel.model.actions import Action, Enrolment, decode_operator_record
from sentinel.model.entries import Entry, Kind


class Signatures:
    """Remembers how far it has read."""

    def __init__(self) -> None:
        self._key, self._upto = "", 0

    def news(self, ledger: Reader, size: int) -> Iterator[tuple[Entry, Action]]:
        for entry in between(ledger, Kind.OPERATOR, self._upto, size):
            record, self._upto = decode_operator_record(entry.body or b""), entry.number + 1
            if isinstance(record, Enrolment):
                self._key = record.key
                continue
            with suppress(ValueError):  # the enrolled key did not sign it, so it is not obeyed
                yield entry, opened(record, self._key)


def signed_actions(ledger: Reader) -> Iterator[tuple[Entry, Action]]:
    return Signatures().news(ledger, ledger.size())


def between(ledger: Reader, kind: Kind, start: int, end: int) -> list[Entry]:
    """Oldest first."""
    if not ledger.has_kind(kind, start):
        return []
    newest = takewhile(lambda entry: entry.number >= start, ledger.of_kind(kind, newest_first=True))
    return [entry for entry in newest if entry.number < end and entry.body is not None][::-1]
