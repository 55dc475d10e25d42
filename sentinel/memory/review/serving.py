"""The approved entries that may be served in a folder. They are read from the ledger alone."""

from collections.abc import Iterator

import msgspec

from sentinel.ledger import earlier_runs
from sentinel.ledger.reader import Reader
from sentinel.memory.records import Delivery, Offer
from sentinel.memory.review import relevance
from sentinel.memory.review.review_state import HeldEntry, ReviewState
from sentinel.memory.skills.repositories import locate
from sentinel.model.entries import Kind

_decode_delivery = msgspec.json.Decoder(Delivery).decode


def approved_in(ledger: Reader, folder: str) -> list[HeldEntry]:
    if not (started := earlier_runs.any_start(ledger)):
        return []
    here, entries = locate(folder, started.owner)[1], ReviewState().read(ledger).in_state("approved")
    return [held for held in entries if held.approval and relevance.belongs(held.approval.project, here, started.home)]


def offers(ledger: Reader, folder: str, prompt: str, session: str) -> Iterator[Offer]:
    """Yields the approved entries that are relevant to a prompt and new to the session, best first."""
    approvals = [(held.signed_in, held.approval) for held in approved_in(ledger, folder) if held.approval]
    if places := relevance.bearing([approval.served for _, approval in approvals], prompt):
        sealed = (_decode_delivery(entry.body) for entry in ledger.of_kind(Kind.DELIVERY) if entry.body)
        had = {each.approval for each in sealed if each.session == session}
        for number, approval in (approvals[place] for place in places):
            if number not in had:
                yield Offer(str(approval.id), number, approval.guidance, ())
