"""Decides which operator actions count. It reads the ledger alone, so that an altered index can grant nothing.

An action counts if it is signed by the key that was enrolled last before it. An erasure that takes a secret out of an
action has the rest signed again; that stand-in counts if it is signed by the key that was enrolled last before *it*.
"""

from collections.abc import Iterator
from contextlib import suppress

import msgspec

from sentinel.ledger.note import Verifier, open_note
from sentinel.ledger.reader import Reader
from sentinel.model.actions import Action, Enrolment, SignedAction, decode_operator_record
from sentinel.model.entries import Entry, Kind
from sentinel.model.errors import SentinelError

_decode_action = msgspec.json.Decoder(Action).decode


class Operators:
    """Checks operator actions against the keys enrolled in one ledger. Each enrolment is read once."""

    def __init__(self, ledger: Reader) -> None:
        self._ledger = ledger
        self._keys: dict[int, str] = {}  # by the entries that enrolled them
        self._read_upto = 0

    def key_before(self, number: int) -> str | None:
        """The key that was in force when that entry was sealed."""
        for entry in self._ledger.between(Kind.OPERATOR, self._read_upto, number):
            if isinstance(record := decode_operator_record(entry.body or b""), Enrolment):
                self._keys[entry.number] = record.key
        self._read_upto = max(self._read_upto, number)
        return next((key for enrolled, key in reversed(self._keys.items()) if enrolled < number), None)

    def signed_text(self, entry: Entry) -> str | None:
        """Returns an OPERATOR entry's action as JSON, or None for an enrolment or an action not validly signed."""
        record = decode_operator_record(entry.body or b"")
        absence = self._ledger.erasures.of(entry.number) if entry.resealed else None
        key = self.key_before(absence.stand_in if absence and absence.stand_in else entry.number)
        if key and isinstance(record, SignedAction):
            with suppress(ValueError):  # Sentinel seals no such action, so whoever did could write the ledger
                return open_note(record.note, Verifier.parse(key))
        return None

    def action(self, entry: Entry) -> Action | None:
        """Returns an OPERATOR entry's decoded action, or None unless the enrolled key signed it."""
        try:
            return _decode_action(self.signed_text(entry) or "")
        except msgspec.DecodeError:
            return None


def signed_actions(ledger: Reader, start: int = 0, end: int | None = None) -> Iterator[tuple[Entry, Action]]:
    """Yields the actions that an enrolled operator key signed, oldest first."""
    operators = Operators(ledger)
    for entry in ledger.between(Kind.OPERATOR, start, ledger.size() if end is None else end):
        if action := operators.action(entry):
            yield entry, action


def enrolled_key(ledger: Reader) -> str | None:
    return Operators(ledger).key_before(ledger.size())


def check_new_action(ledger: Reader, signed: SignedAction) -> Action:
    """Decodes an action, or raises SentinelError unless the key that is enrolled now signed it."""
    try:
        return _decode_action(open_note(signed.note, Verifier.parse(enrolled_key(ledger) or "")))
    except (ValueError, msgspec.DecodeError):
        raise SentinelError("That is not signed with the enrolled operator key. See: sentinel enrol --help") from None
