"""The operator's side of erasures and holds. A secret stays in this process: the store's writer is sent only places."""

import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass

from sentinel.api import actions, client
from sentinel.api.pin_digests import SealedPins
from sentinel.api.requests import Erasing, Scan
from sentinel.config.store import Store
from sentinel.erasure import masks, orders, reports, reserve
from sentinel.erasure.plan import Plan
from sentinel.erasure.retention import holds
from sentinel.erasure.secret_plan import SecretPlanner
from sentinel.erasure.secrets import Secret
from sentinel.erasure.session_plan import SessionPlanner
from sentinel.index import database, listing
from sentinel.index.sessions import resolve_session
from sentinel.ledger.note import Signer
from sentinel.ledger.reader import Reader
from sentinel.ledger.scrubbing import MARKER
from sentinel.model.actions import SignedAction
from sentinel.model.entries import Kind
from sentinel.model.erasure import Erase, Hold, Reason
from sentinel.model.errors import SentinelError, Tampered, Undecided
from sentinel.model.text import counted, short_id
from sentinel.replica.erased_copies import in_replica, until_sent
from sentinel.system.accounts import as_user

_PASSES = 3  # the daemon goes on sealing, and may repeat the text in a verdict or a finding meanwhile
_SCRUB_SECONDS = 20
_TO_INDEX = 64 << 20  # with less room than this, bringing the index up to date could fill the disk
_PER_ACTION = 500


@dataclass(frozen=True)
class Prepared:
    plan: Plan
    again: Callable[[Reader, int], Plan]
    open_findings: int


def make_room(store: Store) -> None:
    reserve.make_room(store, index_in_use=client.probe(store) is not None)


def prepare(store: Store, wanted: str | Secret) -> Prepared:
    """Plans an erasure and changes nothing. `wanted` is a secret, or the beginning of a session's id."""
    store.require()
    with suppress(SentinelError):  # with no daemon, or one that cannot seal, nothing is on its way in
        list(client.ask(store, Scan()))
    with reading(store) as (ledger, index):
        planner: SecretPlanner | SessionPlanner
        pins, unsearched = SealedPins(store.path, ledger, index), list[str]()
        if isinstance(wanted, Secret):
            pinned, unsearched = pins.of_secret(wanted)
            planner = SecretPlanner(wanted, index, pinned)
        else:
            session = reports.resolve(index, ledger, wanted)
            planner = SessionPlanner(session, index, ledger, pins.of_session(session))
        with ledger.snapshot():
            plan = planner.plan(ledger, 0)
            held = sorted(plan.sessions & holds(ledger).keys())
        if unsearched:
            plan.notes.append(
                f"The text of {counted(len(unsearched), 'pin')} is gone, and could not be searched:"
                f" {', '.join(unsearched[:5])}. If one held the secret, take it back with `sentinel memory unpin`,"
                " and erase again."
            )
        if held and plan.entries:
            raise SentinelError(
                f"Nothing was erased: {counted(len(held), 'session')} concerned {'is' if len(held) == 1 else 'are'} on"
                f" hold. To lift that: sentinel hold --release {' '.join(map(short_id, held[:20]))}"
            )
        findings = {
            each.id
            for session in plan.sessions
            for each in listing.list_findings(index, everything=False, session=session)
        }
    return Prepared(plan, planner.plan, len(findings))


@contextmanager
def reading(store: Store) -> Iterator[tuple[Reader, sqlite3.Connection]]:
    maintained = client.probe(store) is not None
    elsewhere = not maintained and reserve.is_short(store.path, _TO_INDEX)
    with (
        closing(Reader.open(store.path)) as ledger,
        closing(database.readable(store.path, ledger, maintained=maintained, whole=True, elsewhere=elsewhere)) as index,
    ):
        index.execute("BEGIN")
        yield ledger, index


def erase(store: Store, signer: Signer, prepared: Prepared, note: str) -> list[Plan]:
    """Returns the plans that were carried out."""
    plans: list[Plan] = []
    plan = prepared.plan
    while plan.entries and len(plans) < _PASSES:
        with _masked(store, plan):
            _send(store, signer, plan, note)
        plans.append(plan)
        with closing(Reader.open(store.path)) as ledger, ledger.snapshot():
            plan = prepared.again(ledger, plan.size)
    if plan.entries:
        plans[0].notes.append("More of it keeps being sealed. Stop what is writing it, and erase it again.")
    return plans


@contextmanager
def _masked(store: Store, plan: Plan) -> Iterator[None]:
    """Saves the plan's mask before the erasure runs, or afterwards if the disk has no room for it until then."""
    saved = False
    if plan.mask and not reserve.is_short(store.path, _TO_INDEX):
        with as_user(store.account):
            masks.save(store.path, plan.mask)
        saved = True
    yield
    if plan.mask and not saved:
        try:
            with as_user(store.account), reserve.spent(store.path):
                masks.save(store.path, plan.mask)
        except OSError as error:
            plan.notes.append(f"It is sealed again if one of its files is rewritten: {error.strerror}.")


def finish_scrubbing(store: Store) -> bool:
    """Whether the store's files are now free of copies of what was erased."""
    deadline, first = time.monotonic() + _SCRUB_SECONDS, True
    while not (is_done := _is_scrubbed(store)) and time.monotonic() < deadline:
        try:
            list(client.ask(store, Erasing(retry=first)))
        except client.NoDaemon:
            with actions.writing(store) as writer, database.locked(store.path, wait=True), reserve.spent(store.path):
                database.follow_erasures(store.path, writer.reader)
        else:
            # The wait is for readers. It does not begin before the daemon's worker has updated the index.
            with closing(Reader.open(store.path)) as ledger:
                if database.fit(store.path, ledger) is database.Fit.OUTDATED and database.has_writer(store.path):
                    deadline = time.monotonic() + _SCRUB_SECONDS
        if not first:
            time.sleep(0.1)  # for a reader to finish, or the daemon's worker
        first = False
    return is_done


def _is_scrubbed(store: Store) -> bool:
    with closing(Reader.open(store.path)) as ledger:
        return not (store.path / MARKER).exists() and not database.may_hold_erased_text(store.path, ledger)


def remains(store: Store, plans: Sequence[Plan]) -> list[str]:
    """Returns sentences that say where the erased text may still be."""
    with closing(Reader.open(store.path)) as ledger:
        erased = filter(None, map(ledger.head, {number for plan in plans for number in plan.entries}))
        entries = [(entry.number, entry.kind) for entry in erased]
        erasure = ledger.last_erasure()
    said = [note for plan in plans[:1] for note in plan.notes]
    if on_disk := sorted({path for plan in plans for path in plan.on_disk}):
        more = f" and {counted(len(on_disk) - 1, 'other file')}" if len(on_disk) > 1 else ""
        said.append(
            f"It was last seen in {on_disk[0]}{more}, which Sentinel does not change. So as not to seal it again, it"
            f" keeps keyed hashes in {store.path / masks.FOLDER}, against which a guess can be tested, until a day"
            " after the last such file has lost the text."
        )
    elif any(plan.mask for plan in plans):
        said.append(
            f"A command had it. So as not to seal it again, Sentinel keeps keyed hashes in {store.path / masks.FOLDER},"
            " against which a guess can be tested, until no command has had it for a day."
        )
    if any(plan.kinds[Kind.FINDING] for plan in plans):
        said.append("Alerts that were sent, and lines in the system's log, may quote it.")
    unsent = until_sent(store, min(entries)[0], erasure) if entries and erasure >= plans[0].size else []
    return [*said, *in_replica(store, entries), *unsent, *_leftovers(store)]


def _leftovers(store: Store) -> list[str]:
    found = sorted(path.name for pattern in ("damaged-*", "orphan-*") for path in store.path.glob(pattern))
    return [
        f"{store.path / name} is an older ledger, and may hold it. Delete it if it is not needed." for name in found
    ]


def _send(store: Store, signer: Signer, plan: Plan, note: str) -> None:
    parts, after = list(plan.parts(reserve.room(store.path))), plan.after
    with ExitStack() as cleanup:
        writer = None if client.probe(store) else cleanup.enter_context(actions.writing(store))
        for part in parts:
            order = Erase(
                what=plan.what,
                after=after,
                by=actions.who(),
                note=note,
                session=plan.session,
                drops=tuple(part.drops),
                cuts=tuple(part.cuts),
                signed_again=tuple(part.actions),
                more=part is not parts[-1],
            )
            action = actions.sign(signer, order)
            again = {entry: SignedAction(signer.sign(text)) for entry, text in part.actions.items()}
            try:
                if writer:
                    after = orders.carry_out(store, writer, action, again)
                else:
                    (after,) = client.ask(store, Erasing(action, again))
            except SentinelError as error:
                if part is parts[0] or isinstance(error, Tampered | Undecided):
                    raise
                raise SentinelError(f"Only a part of it was erased. {error} Erase it again for the rest.") from None


def resolve_sessions(store: Store, wanted: Iterable[str]) -> list[str]:
    store.require()
    with reading(store) as (_, index):
        return list(dict.fromkeys(resolve_session(index, each) for each in wanted))


def sign_holds(store: Store, signer: Signer, sessions: Sequence[str], note: str, *, release: bool) -> None:
    for start in range(0, len(sessions), _PER_ACTION):
        actions.act(store, signer, Hold(tuple(sessions[start : start + _PER_ACTION]), actions.who(), note, release))


def too_late_to_hold(store: Store, sessions: Iterable[str]) -> list[str]:
    """Returns the sessions that have expired or been erased. A hold still keeps what they write if resumed."""
    with reading(store) as (ledger, index):
        return [each for each in sessions if any(_was_dropped(ledger, own) for own in listing.streams_of(index, each))]


def _was_dropped(ledger: Reader, stream: bytes) -> bool:
    absences = (ledger.erasures.of(part.number) for part in ledger.parts(stream) if part.stored is None)
    return any(each and each.reason in (Reason.RETENTION, Reason.SESSION) for each in absences)
