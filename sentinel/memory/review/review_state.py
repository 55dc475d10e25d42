"""The state of the review gate, derived from the ledger alone.

An entry is approved only by an `Approve` that the enrolled key signed, that repeats the sealed proposal word for word,
and that gives a reason. Nothing else sets `HeldEntry.approval`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from heapq import merge

from sentinel.ledger.operators import signed_actions
from sentinel.ledger.reader import Reader
from sentinel.memory.records import Proposal, decode_submission
from sentinel.model.entries import Entry, Kind
from sentinel.model.memory import Approve, Reject


@dataclass
class HeldEntry:
    id: int
    time: int
    proposal: Proposal
    approval: Approve | None = None
    approved: int = 0
    rejection: Reject | None = None
    rejected: int = 0

    @property
    def state(self) -> str:
        return "rejected" if self.rejection else "approved" if self.approval else "pending"


class ReviewState:
    def __init__(self) -> None:
        self.entries: dict[int, HeldEntry] = {}
        self.by_proposal: dict[Proposal, HeldEntry] = {}
        self._upto = 0

    def read(self, ledger: Reader, size: int | None = None) -> "ReviewState":
        """Take in what was sealed since the last call."""
        size = ledger.size() if size is None else size
        news = (self._submissions(ledger, size), signed_actions(ledger, self._upto, size))
        for entry, record in merge(*news, key=lambda pair: pair[0].number):
            self._add(entry, record)
        self._upto = size
        return self

    def in_state(self, state: str) -> list[HeldEntry]:
        return [held for held in self.entries.values() if held.state == state]

    def _submissions(self, ledger: Reader, size: int) -> Iterator[tuple[Entry, object]]:
        for entry in ledger.between(Kind.SUBMISSION, self._upto, size):
            yield entry, decode_submission(entry.body or b"")

    def _add(self, entry: Entry, record: object) -> None:
        match record:
            case Proposal():
                self.entries[entry.number] = self.by_proposal[record] = HeldEntry(entry.number, entry.time, record)
            case Approve() if (held := self.entries.get(record.id)) and held.state == "pending":
                if held.proposal == Proposal(record.claim, record.source, record.source_date) and record.why.strip():
                    held.approval, held.approved = record, entry.time
            case Reject() if (held := self.entries.get(record.id)) and not held.rejection:
                held.rejection, held.rejected = record, entry.time
