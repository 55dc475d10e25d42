"""The state of the review gate, derived from the ledger alone.

An entry is approved only by an `Approve` that the enrolled key signed, that repeats the sealed proposal word for word,
and that gives a reason. Nothing else sets `HeldEntry.approval`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from heapq import merge

from sentinel.ledger.operators import signed_actions
from sentinel.ledger.reader import Reader
from sentinel.memory.records import Item, Proposal, decode_submission
from sentinel.model.clock import rfc3339
from sentinel.model.entries import Entry, Kind
from sentinel.model.memory import Approve, Reject


@dataclass
class HeldEntry:
    id: int
    time: int
    proposal: Proposal
    approval: Approve | None = None
    approved: int = 0
    signed_in: int = 0  # the entry that holds the approval
    rejection: Reject | None = None
    rejected: int = 0

    @property
    def state(self) -> str:
        return "rejected" if self.rejection else "approved" if self.approval else "pending"


class ReviewState:
    def __init__(self) -> None:
        self.entries: dict[int, HeldEntry] = {}
        self._by_words: dict[tuple[str, str, str], list[HeldEntry]] = {}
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

    def same_as(self, proposal: Proposal) -> HeldEntry | None:
        """Finds an earlier entry with the same words. A rejection counts in every project, so it cannot be evaded."""
        for held in self._by_words.get(_words(proposal), ()):
            project = (held.approval or held.proposal).project
            if held.rejection or not project or (proposal.project and project.is_same(proposal.project)):
                return held
        return None

    def _submissions(self, ledger: Reader, size: int) -> Iterator[tuple[Entry, object]]:
        for entry in ledger.between(Kind.SUBMISSION, self._upto, size):
            yield entry, decode_submission(entry.body or b"")

    def _add(self, entry: Entry, record: object) -> None:
        match record:
            case Proposal():
                self.entries[entry.number] = HeldEntry(entry.number, entry.time, record)
                self._by_words.setdefault(_words(record), []).append(self.entries[entry.number])
            case Approve() if (held := self.entries.get(record.id)) and not held.rejection:
                if _words(held.proposal) == _words(record) and record.why.strip():
                    held.approval, held.approved, held.signed_in = record, entry.time, entry.number
            case Reject() if (held := self.entries.get(record.id)) and not held.rejection:
                held.rejection, held.rejected = record, entry.time


def entry_item(held: HeldEntry) -> Item:
    proposal, approval, decision = held.proposal, held.approval, held.rejection or held.approval
    claim = approval.served if approval else proposal.claim
    return Item(
        id=str(held.id),
        kind="entry",
        state=held.state,
        time=rfc3339(held.time),
        text=claim,
        claim=claim,
        source=proposal.source,
        source_date=proposal.source_date,
        why=(decision.why or None) if decision else None,
        by=decision.by if decision else None,
        decided=rfc3339(held.rejected or held.approved) if decision else None,
        project=(approval or proposal).project,
        proposed=None if claim == proposal.claim else proposal.claim,
    )


def _words(record: Proposal | Approve) -> tuple[str, str, str]:
    return record.claim, record.source, record.source_date
