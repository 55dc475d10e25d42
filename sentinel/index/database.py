"""The index's file: whether it fits the ledger, and how it is opened, locked and replaced."""

import fcntl
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from enum import Enum
from pathlib import Path

from sentinel.index import backlog, schema, scrubbing
from sentinel.index.schema import temporary as temporary
from sentinel.ledger.reader import Reader
from sentinel.system.safe_files import sync_folder
from sentinel.system.sqlite_files import is_circumstance, read_only

FOREIGN = "The index describes entries that the ledger does not hold: one was altered, replaced or rolled back."
_LOCK, _UNFINISHED = "index.lock", f"{schema.FILE_NAME}.new"
_TO_BEGIN_SECONDS, _TO_FINISH_SECONDS = 3, 600  # for which a reader waits for the index's writer


class Fit(Enum):
    ABSENT = "missing, or of another version"
    OUTDATED = "older than an erasure"
    INTERIM = "standing in for one that a daemon is rebuilding"
    DAMAGED = "damaged"
    FOREIGN = "of entries that the ledger does not hold"
    BEHIND = "behind"
    CURRENT = "current"


USABLE = (Fit.BEHIND, Fit.CURRENT)


def fit(store: Path, ledger: Reader) -> Fit:
    path = store / schema.FILE_NAME
    if not path.exists():
        return Fit.ABSENT
    try:
        with closing(read_only(path)) as db:
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if abs(version) != schema.VERSION:
                return Fit.ABSENT
            rows = db.execute("SELECT upto, leaf FROM progress").fetchall()
            outdated = is_outdated(db, ledger)
    except sqlite3.DatabaseError as error:
        return Fit.ABSENT if is_circumstance(error) else Fit.DAMAGED
    if len(rows) != 1 or not isinstance(rows[0][0], int):
        return Fit.DAMAGED
    upto, leaf = rows[0]
    if upto and (leaf is None or ledger.leaf(upto - 1) != leaf):
        return Fit.FOREIGN
    if version < 0:
        return Fit.ABSENT if outdated else Fit.INTERIM
    return Fit.OUTDATED if outdated else Fit.CURRENT if upto == ledger.size() else Fit.BEHIND


def is_outdated(db: sqlite3.Connection, ledger: Reader) -> bool:
    """Whether the index has missed an erasure. An erasure changes earlier entries, so the index records the last."""
    return scrubbing.mark_of(db) != ledger.last_erasure()


@contextmanager
def locked(store: Path, *, wait: bool) -> Iterator[bool]:
    """Yields whether this process is now the index's only writer."""
    with ExitStack() as cleanup:
        try:
            descriptor = os.open(store / _LOCK, os.O_RDWR | os.O_CREAT, 0o600)
            cleanup.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except OSError:
            if wait:
                raise
            yield False
        else:
            yield True


def writable(store: Path, ledger: Reader) -> sqlite3.Connection:
    """Opens the index for writing, and starts a new one if it does not fit the ledger. The caller holds the lock."""
    follow_erasures(store, ledger)
    if fit(store, ledger) not in USABLE:
        with begun(store, ledger):
            pass
    return connect(store)


@contextmanager
def begun(store: Path, ledger: Reader, *, interim: bool = False) -> Iterator[sqlite3.Connection]:
    """Starts a new index in the place of any other. Readers see it once the caller is done with it."""
    discard(store)
    unfinished = store / _UNFINISHED
    os.close(os.open(unfinished, os.O_CREAT | os.O_EXCL, 0o600))
    with closing(sqlite3.connect(unfinished, isolation_level=None)) as db:
        db.execute("PRAGMA synchronous = OFF")
        with db:
            db.execute("BEGIN")
            schema.create(db)
        scrubbing.mark(db, ledger.last_erasure())
        if interim:
            db.execute(f"PRAGMA user_version = {-schema.VERSION}")
        yield db
        db.execute("PRAGMA synchronous = FULL")
        db.execute("PRAGMA journal_mode = WAL")
    unfinished.rename(store / schema.FILE_NAME)


def replace(store: Path, folder: Path) -> None:
    """Replaces the store's index by the one in `folder`, which must be closed. The caller must have neither open."""
    for suffix in ("", "-wal", "-shm"):
        (store / f"{schema.FILE_NAME}{suffix}").unlink(missing_ok=True)
    (folder / schema.FILE_NAME).rename(store / schema.FILE_NAME)
    scrubbing.remove(folder)


def connect(store: Path) -> sqlite3.Connection:
    db = sqlite3.connect(store / schema.FILE_NAME, isolation_level=None)
    # A power cut may cost the last commits, which are then derived again.
    for pragma in (
        "synchronous = NORMAL",
        "trusted_schema = OFF",
        "cache_size = -16384",
        "journal_size_limit = 8388608",
    ):
        db.execute(f"PRAGMA {pragma}")
    return db


def follow_erasures(store: Path, ledger: Reader) -> None:
    """Takes what was erased out of the index and its side files. The caller holds the lock, and has none of them open.

    An index that cannot be updated, as on a disk with no room even for that, is discarded.
    """
    if (state := fit(store, ledger)) is Fit.OUTDATED:
        from sentinel.index import erasing  # the parsers are slow to import

        is_kept = erasing.update(store, ledger)
    else:
        is_kept = state in (*USABLE, Fit.FOREIGN)
    if not is_kept or not scrubbing.scrub(store):
        discard(store)


def may_hold_erased_text(store: Path, ledger: Reader) -> bool:
    # Whoever deletes the index by hand leaves its side files. A writer has removed those, and may be making new ones.
    exists = (store / schema.FILE_NAME).exists() or (any(store.glob(f"{schema.FILE_NAME}*")) and not has_writer(store))
    is_unfit = exists and fit(store, ledger) not in (*USABLE, Fit.FOREIGN, Fit.INTERIM)
    return is_unfit or scrubbing.is_scrub_pending(store)


def discard(store: Path) -> None:
    for leftover in store.glob(f"{schema.FILE_NAME}*"):
        scrubbing.remove(leftover)
    sync_folder(store)  # or a power cut could bring back what was erased


def readable(
    store: Path,
    ledger: Reader,
    *,
    maintained: bool,
    whole: bool = False,
    elsewhere: bool = False,
    interim: bool = False,
) -> sqlite3.Connection:
    """Returns an index that is up to date, or that another process is updating if `maintained`.

    Only a maintained index may have a backlog, and not with `whole`. With `elsewhere`, the store is not written.
    A caller that needs neither old calls nor verdicts takes an `interim` index, and others wait for the real one.
    """
    db = _caught_up(store, ledger, maintained, elsewhere, interim)
    if (maintained and not whole) or backlog.is_empty(db):
        return db
    from sentinel.index.builder import Builder  # the parsers are slow to import

    # Only the ledger's writer can seal orders, so a copy does without them.
    with closing(Builder(copy := _copied(db), ledger)) as builder:
        builder.parse_backlog()
    return copy


def _caught_up(store: Path, ledger: Reader, maintained: bool, elsewhere: bool, interim: bool) -> sqlite3.Connection:
    state = _fit_once_written(store, ledger, maintained, interim)
    if state is Fit.CURRENT or (maintained and (state is Fit.BEHIND or (state is Fit.INTERIM and interim))):
        return read_only(store / schema.FILE_NAME)
    from sentinel.index.builder import Builder  # the parsers are slow to import

    # An index of another ledger is evidence of tampering, which the next start reports.
    if not (maintained or elsewhere) and state is not Fit.FOREIGN and os.stat(store).st_uid == os.geteuid():
        with locked(store, wait=False) as mine:
            if mine:
                with closing(writable(store, ledger)) as db, closing(Builder(db, ledger)) as builder:
                    builder.catch_up(ledger.size())
                return read_only(store / schema.FILE_NAME)
    return _private(store, ledger)


def _private(store: Path, ledger: Reader) -> sqlite3.Connection:
    """Returns an up-to-date temporary index, copied from the store's if that is usable and else derived anew."""
    from sentinel.index.builder import Builder  # the parsers are slow to import

    db = _copied(read_only(store / schema.FILE_NAME)) if fit(store, ledger) in USABLE else temporary()
    with closing(Builder(db, ledger)) as builder:
        builder.catch_up(ledger.size())
    return db


def _copied(db: sqlite3.Connection) -> sqlite3.Connection:
    with closing(db):
        db.backup(copy := sqlite3.connect("", isolation_level=None))
    return copy


def _fit_once_written(store: Path, ledger: Reader, maintained: bool, interim: bool) -> Fit:
    """Returns the index's fit, after waiting for any process that is updating it, which is quicker than rebuilding."""
    patient_until = time.monotonic() + (_TO_BEGIN_SECONDS if maintained else 0)
    deadline = time.monotonic() + _TO_FINISH_SECONDS
    awaited = (Fit.ABSENT, Fit.OUTDATED, *([] if interim else [Fit.INTERIM]))
    while (state := fit(store, ledger)) in awaited or (state is Fit.BEHIND and _is_before_erasure(store, ledger)):
        # A writer may not have noticed yet that its index was removed.
        is_at_work = (state is not Fit.ABSENT or (store / _UNFINISHED).exists()) and has_writer(store)
        if (now := time.monotonic()) > deadline or (now >= patient_until and not is_at_work):
            break
        time.sleep(0.05)
    return state


def _is_before_erasure(store: Path, ledger: Reader) -> bool:
    """Whether the index is still short of the last erasure. Until it is past that, it seems to have lost findings."""
    if not (erasure := ledger.last_erasure()):
        return False
    with suppress(sqlite3.DatabaseError), closing(read_only(store / schema.FILE_NAME)) as db:
        return bool(db.execute("SELECT upto <= ? FROM progress", (erasure,)).fetchone()[0])
    return True  # it is being replaced


def has_writer(store: Path) -> bool:
    try:
        with open(store / _LOCK, "rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
