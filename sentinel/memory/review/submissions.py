"""Validates and seals the watched user's submissions, in the process that holds the store. No client is trusted."""

from collections.abc import Callable
from datetime import date
from itertools import islice, takewhile

from msgspec.structs import replace

from sentinel.config import Settings
from sentinel.config.paths import ExcludedFolders
from sentinel.ledger import earlier_runs
from sentinel.ledger.writer import Writer
from sentinel.memory.history.allowed_folders import AllowedFolders
from sentinel.memory.history.vaults import WatchedVaults
from sentinel.memory.records import Delivery, Proposal, Receipt, Submission, Watch
from sentinel.memory.review import proposals
from sentinel.memory.review.review_state import ReviewState
from sentinel.model import clock
from sentinel.model.entries import Kind, draft
from sentinel.model.errors import SentinelError
from sentinel.model.runs import Started
from sentinel.model.text import path_of
from sentinel.scope.worktrees import Worktrees

MAX_DELIVERIES_AN_HOUR = 1000
_MAX_FOLDER = 4096


class Submissions:
    def __init__(self, writer: Writer, settings: Settings, on_sealed: Callable[[], None] = lambda: None) -> None:
        self._writer, self._settings, self._on_sealed = writer, settings, on_sealed
        self._state, self._vaults = ReviewState(), WatchedVaults()
        self._start = earlier_runs.last_start(writer.reader)  # quick to find now, but slow late in a long run

    def take(self, record: Submission | Delivery) -> Receipt:
        self._writer.flush()
        if isinstance(record, Delivery):
            is_hidden = self._is_excluded(record.folder)
            return _seal_delivery(self._writer, replace(record, folder="", session=None) if is_hidden else record)
        try:
            return self._propose(record) if isinstance(record, Proposal) else self._watch(record)
        except proposals.Refusal as refusal:
            return Receipt(None, "refused", str(refusal))

    def _propose(self, given: Proposal) -> Receipt:
        from sentinel.memory.skills.repositories import locate  # the sealing process keeps what it loads

        proposal = proposals.complete(given.claim, given.source, given.source_date, date.today())
        # Only a person can make an entry one for all projects.
        folder = given.project.root[:_MAX_FOLDER] if given.project else self._started().home
        if self._is_excluded(folder):
            raise proposals.Refusal("This project is excluded in Sentinel's settings, so nothing of it is kept.")
        proposal = replace(proposal, project=locate(folder, self._started().owner)[1])
        if held := self._state.read(self._writer.reader).same_as(proposal):
            if held.rejection:
                return Receipt(str(held.id), "rejected", "A person has already rejected this entry.")
            return Receipt(str(held.id), "approved" if held.approval else "pending")
        if len(self._state.in_state("pending")) >= (limit := self._settings.review.max_pending):
            raise proposals.Refusal(f"The queue is full, at its limit of {limit:,}. A person has to review it first.")
        return Receipt(self._seal(proposal), "pending")

    def _started(self) -> Started:
        if not (started := self._start or earlier_runs.last_start(self._writer.reader)):
            raise SentinelError("This store has no home yet. Run: sentinel scan")
        return started

    def _is_excluded(self, folder: str) -> bool:
        started = self._started()
        excluded = ExcludedFolders(tuple(map(path_of, started.excluded)))
        worktrees = Worktrees(excluded, path_of(started.home), started.owner)
        if excluded and (store := self._writer.reader.store):
            worktrees.start(store, saves=False)
        return excluded.holds(path_of(folder)) or worktrees.holds(path_of(folder))

    def _watch(self, watch: Watch) -> Receipt:
        started = self._started()
        allowed = AllowedFolders(path_of(started.home), started.owner, True, tuple(map(path_of, started.excluded)))
        if reason := self._vaults.read(self._writer.reader).objection(watch.vault, allowed, started):
            return Receipt(None, "refused", reason)
        base = allowed.base_of(allowed.folder_of(watch.vault))
        known = self._vaults.requests.get(base)
        return Receipt(self._seal(Watch(base)) if known is None else str(known), "sealed")

    def _seal(self, record: Submission) -> str:
        self._writer.append([draft(Kind.SUBMISSION, record)])
        self._on_sealed()
        return str(self._writer.size - 1)


def _seal_delivery(writer: Writer, delivery: Delivery) -> Receipt:
    """Seals a delivery if it names an operator's entry and is within the hourly limit. The client may be the agent."""
    ledger, now = writer.reader, clock.now()
    named = ledger.entries(delivery.approval, delivery.approval + 1) if 0 <= delivery.approval < writer.size else ()
    if not any(entry.kind == Kind.OPERATOR for entry in named):
        return Receipt(None, "refused", f"Entry {delivery.approval} is no approval.")
    recent = takewhile(
        lambda entry: 0 <= now - entry.time < clock.HOUR, ledger.of_kind(Kind.DELIVERY, newest_first=True)
    )
    if next(islice(recent, MAX_DELIVERIES_AN_HOUR - 1, None), None):
        return Receipt(None, "refused", f"The limit of {MAX_DELIVERIES_AN_HOUR:,} deliveries an hour has been reached.")
    writer.append([draft(Kind.DELIVERY, delivery)])
    return Receipt(str(writer.size - 1), "sealed")
