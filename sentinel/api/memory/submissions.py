"""Asks for a proposal, a vault or a delivery to be sealed, by the daemon or under the store's lock."""

import time
from collections.abc import Callable
from datetime import date
from pathlib import Path

from msgspec.structs import replace

from sentinel.api import actions, client
from sentinel.api.requests import Submit
from sentinel.config import Settings
from sentinel.config.store import Busy, Store
from sentinel.memory.records import Delivery, Receipt, Submission
from sentinel.memory.review import proposals
from sentinel.memory.review.submissions import Submissions
from sentinel.model.skills import Repository
from sentinel.model.text import text_of

_LOCK_SECONDS = 10


def submit(
    store: Store, settings: Callable[[], Settings], record: Submission | Delivery, patience: float | None = None
) -> Receipt:
    """Submits a record. Agents work side by side, so this waits for the lock or the daemon, up to `patience`."""
    deadline = time.monotonic() + (patience or _LOCK_SECONDS)
    while True:
        try:
            (receipt,) = client.ask(store, Submit(record), patience)
            assert isinstance(receipt, Receipt)
            return receipt
        except client.NoDaemon:
            store.require()
        try:
            with actions.writing(store) as writer:
                return Submissions(writer, settings()).take(record)
        except Busy:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def propose(
    store: Store, settings: Callable[[], Settings], folder: Path, claim: str, source: str, source_date: str
) -> Receipt:
    """Submits a proposal, after checking it here so that one too large for a request is refused like any other."""
    try:
        claim, source, source_date = (each.encode(errors="replace").decode() for each in (claim, source, source_date))
        proposal = proposals.complete(claim, source, source_date, date.today())
        proposals.refuse_credentials(proposal.claim, proposal.source)
        return submit(store, settings, replace(proposal, project=Repository(text_of(str(folder)))))
    except proposals.Refusal as refusal:
        return Receipt(None, "refused", str(refusal))


def describe_receipt(receipt: Receipt) -> str:
    if receipt.state == "approved":
        return f"Entry {receipt.id} says the same, and is approved already."
    return f"Held as entry {receipt.id}. It can be recalled once a person has approved it."
