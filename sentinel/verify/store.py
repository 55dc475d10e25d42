"""The decision on a store: its ledger, its erasures, the key and checkpoints kept elsewhere, and then its index."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from typing import Literal, Protocol

from sentinel.config.store import Store
from sentinel.ledger.note import Malformed, NotSigned, Verifier
from sentinel.ledger.reader import Reader
from sentinel.model.clock import rfc3339
from sentinel.model.entries import Entry
from sentinel.model.errors import SentinelError, Tampered
from sentinel.model.replica import Kept
from sentinel.model.views import VerifiedView
from sentinel.system.heap import keep_freed_memory
from sentinel.verify import anchors
from sentinel.verify.erasures import erasures
from sentinel.verify.ledger import Verified, check_anchor, check_key, verify
from sentinel.verify.logs import parse_key


class Index(Protocol):
    """A snapshot of the store's index. Comparing it can add an objection, but never clear one against the ledger."""

    def derive(self, entries: Iterator[Entry]) -> None:
        """Receives the ledger's entries as they are checked. It need not consume them all, and must not raise."""

    def compare(self) -> Literal["rederived", "findings compared", "absent"]:
        """Raises Tampered if the index is not what the ledger yields."""

    def is_acknowledged(self, key: str) -> bool:
        """Whether an operator acknowledged the finding with that key, by the ledger alone."""

    def close(self) -> None: ...


def decide(
    store: Store,
    open_index: Callable[[Reader], Index],
    *,
    key: str | None = None,
    checkpoint: str | None = None,
    kept: Iterable[Kept] = (),
) -> VerifiedView:
    """Verifies a store, also against the replica's checkpoints in `kept`. Raises SentinelError if it cannot tell."""
    verifier = None if key is None else parse_key(key)
    keep_freed_memory()
    try:
        # The index and the anchors are read first, so that the ledger's snapshot holds all that they describe.
        with closing(Reader.open(store.path)) as ledger, closing(open_index(ledger)) as index:
            notes: list[str | Kept] = [*anchors.kept(store.path, store.unit), *kept]
            with ledger.snapshot():
                return _check(ledger, index, verifier, checkpoint, notes)
    except Tampered as error:
        return VerifiedView(state="tampered", problem=str(error))


def check_carried_over(ledger: Reader) -> None:
    """Verifies a ledger that is about to be promoted, and so has no index or anchor yet. Raises Tampered."""
    with ledger.snapshot():
        verify(ledger)
        erasures(ledger)


def check_rebuilt(ledger: Reader) -> tuple[Verified, tuple[str, ...]]:
    """Verifies a rebuilt ledger. An unsigned erasure is returned, not raised, so that forging one bars no rebuild."""
    with ledger.snapshot():
        verified = verify(ledger)
        try:
            erasures(ledger)
        except Tampered as error:
            return verified, (str(error),)
    return verified, ()


def _check(
    ledger: Reader, index: Index, key: Verifier | None, checkpoint: str | None, notes: Iterable[str | Kept]
) -> VerifiedView:
    verified = verify(ledger, index.derive)
    erased = erasures(ledger)
    if key:
        check_key(verified, key)
    try:
        anchored = 0 if checkpoint is None else check_anchor(ledger, verified, checkpoint)
    except (Malformed, NotSigned) as error:
        raise SentinelError(f"The checkpoint proves nothing, because {error}. The store agrees with itself.") from None
    anchoring = anchors.compare(ledger, notes)
    if anchoring.conflicts:
        raise Tampered(anchoring.conflicts[0].text)
    compared = index.compare()
    for objection in anchoring.strangers:
        if not index.is_acknowledged(objection.key):
            raise Tampered(f"{objection.text} If that was you, acknowledge the service's finding on it.")
    return VerifiedView(
        warnings=tuple(f"Acknowledged: {objection.text}" for objection in anchoring.strangers),
        state="intact",
        entries=verified.entries,
        bytes=verified.plain_bytes,
        erased=len(verified.erased),
        erasures=erased,
        logs=len(verified.logs),
        last_sealed=rfc3339(verified.last_time),
        key=str(verified.logs[-1][1]),
        key_checked=key is not None,
        anchored_entries=max(anchored, anchoring.entries),
        index=compared,
    )
