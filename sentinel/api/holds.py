"""The operator's side of a hold."""

from collections.abc import Iterable, Sequence

from sentinel.api import actions
from sentinel.api.erasures import reading
from sentinel.config.store import Store
from sentinel.index import listing
from sentinel.index.sessions import resolve_session
from sentinel.ledger.note import Signer
from sentinel.ledger.reader import Reader
from sentinel.model.erasure import Hold, Reason

_PER_ACTION = 500


def resolve(store: Store, wanted: Iterable[str]) -> list[str]:
    store.require()
    with reading(store) as (_, index):
        return list(dict.fromkeys(resolve_session(index, each) for each in wanted))


def sign(store: Store, signer: Signer, sessions: Sequence[str], note: str, *, release: bool) -> None:
    for start in range(0, len(sessions), _PER_ACTION):
        actions.act(store, signer, Hold(tuple(sessions[start : start + _PER_ACTION]), actions.who(), note, release))


def too_late(store: Store, sessions: Iterable[str]) -> list[str]:
    """Those that have expired or been erased. A hold still keeps what such a session writes when it is resumed."""
    with reading(store) as (ledger, index):
        return [each for each in sessions if any(_was_dropped(ledger, own) for own in listing.streams_of(index, each))]


def _was_dropped(ledger: Reader, stream: bytes) -> bool:
    absences = (ledger.erasures.of(part.number) for part in ledger.parts(stream) if part.stored is None)
    return any(each and each.reason in (Reason.RETENTION, Reason.SESSION) for each in absences)
