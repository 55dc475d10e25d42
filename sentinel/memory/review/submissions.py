"""Takes in what the watched user may have sealed. Whoever holds the store's lock checks it; no client is trusted."""

import os
import time
from collections.abc import Callable
from concurrent.futures import Future
from datetime import date

from sentinel.api import actions, client
from sentinel.api.requests import Submit
from sentinel.config import Settings
from sentinel.config.store import Busy, Store
from sentinel.ledger import earlier_runs
from sentinel.ledger.writer import Writer
from sentinel.memory.history.allowed_folders import MAX_PATH, Reach
from sentinel.memory.review import proposals
from sentinel.memory.review.review_state import Book
from sentinel.memory.skills.delivery_records import seal_delivery
from sentinel.mirror.roots import is_within
from sentinel.model.entries import Kind, draft
from sentinel.model.errors import SentinelError
from sentinel.model.review import Proposal, Receipt, Submission, Watch
from sentinel.model.skills import Delivery
from sentinel.model.text import path_of

MAX_VAULTS = 16
_LOCK_SECONDS = 10


class Desk:
    def __init__(self, writer: Writer, settings: Settings, book: Book, then: Callable[[], None] = lambda: None) -> None:
        self._writer, self._settings, self._book, self._then = writer, settings, book, then

    def take_on(self, later: Callable[[Callable[[], object]], None], record: Submission | Delivery) -> Receipt:
        """From a client's thread. `later` has the daemon's loop run something."""
        taken: Future[Receipt] = Future()

        def take() -> None:
            try:
                taken.set_result(self.take(record))
            except Exception as error:  # The agent sent this, and nothing in it may stop the loop.
                taken.set_exception(error)

        later(take)
        return taken.result()

    def take(self, record: Submission | Delivery) -> Receipt:
        self._writer.flush()
        if isinstance(record, Delivery):
            return seal_delivery(self._writer, record)
        self._book.read(self._writer.reader)
        try:
            return self._propose(record) if isinstance(record, Proposal) else self._watch(record)
        except proposals.Refusal as refusal:
            return Receipt(None, "refused", str(refusal))

    def _propose(self, given: Proposal) -> Receipt:
        proposal = proposals.complete(given.claim, given.source, given.source_date, date.today())
        if held := self._book.by_proposal.get(proposal):
            if held.rejection:
                return Receipt(str(held.id), "rejected", "A person has already rejected this entry.")
            return Receipt(str(held.id), "approved" if held.approval else "pending")
        if len(self._book.in_state("pending")) >= (limit := self._settings.review.max_pending):
            raise proposals.Refusal(f"The queue is full, at its limit of {limit:,}. A person has to review it first.")
        return Receipt(self._seal(proposal), "pending")

    def _watch(self, watch: Watch) -> Receipt:
        started = earlier_runs.last_start(self._writer.reader)
        if not started:
            raise SentinelError("This store has no home yet. Run: sentinel scan")
        reach = Reach(path_of(started.home), started.owner, True, tuple(map(path_of, started.excluded)))
        folder = reach.folder_of(watch.vault)
        # One message, so that the watched user learns nothing of folders that are closed to them.
        if not reach.owns(folder):
            raise proposals.Refusal(f"{watch.vault} is not a folder of the watched user's (uid {started.owner}).")
        if not reach.allows(folder):
            raise proposals.Refusal(
                f"A vault cannot be the whole home, be in an excluded project, or have a path over {MAX_PATH} bytes."
            )
        agents = (os.path.realpath(reach.folder_of(each.path)) for each in started.bases if each.agent != "other")
        if any(is_within(folder, own) for own in agents):
            raise proposals.Refusal("That is in an agent's own folder, whose memory is sealed already.")
        base = reach.base_of(folder)
        for other in self._book.vaults.keys() - {base}:
            if is_within(folder, reach.folder_of(other)) or is_within(reach.folder_of(other), folder):
                raise proposals.Refusal(f"It overlaps with the vault {other}, which is watched already.")
        if base in self._book.vaults:
            return Receipt(str(self._book.vaults[base]), "sealed")
        if len(self._book.vaults) >= MAX_VAULTS:
            raise proposals.Refusal(f"{MAX_VAULTS} vaults are watched already, which is the limit.")
        return Receipt(self._seal(Watch(base)), "sealed")

    def _seal(self, record: Submission) -> str:
        self._writer.append([draft(Kind.SUBMISSION, record)])
        self._then()
        return str(self._writer.size - 1)


def propose(store: Store, settings: Callable[[], Settings], claim: str, source: str, source_date: str) -> Receipt:
    """Checked here too, so that an entry too large for a request is refused like any other."""
    try:
        claim, source, source_date = (each.encode(errors="replace").decode() for each in (claim, source, source_date))
        return submit(store, settings, proposals.complete(claim, source, source_date, date.today()))
    except proposals.Refusal as refusal:
        return Receipt(None, "refused", str(refusal))


def said(receipt: Receipt) -> str:
    if receipt.state == "approved":
        return f"Entry {receipt.id} says the same, and is approved already."
    return f"Held as entry {receipt.id}. It can be recalled once a person has approved it."


def submit(
    store: Store, settings: Callable[[], Settings], record: Submission | Delivery, patience: float | None = None
) -> Receipt:
    """Agents work side by side, so this waits a while for the store's lock or its daemon, or `patience` seconds."""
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
                return Desk(writer, settings(), Book()).take(record)
        except Busy:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)
