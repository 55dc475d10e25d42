"""Opens a bundle as a store of its own, so that the requests which read a store read it too."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from sentinel.api.bundle_allowance import Allowance
from sentinel.api.bundle_extraction import file_histories
from sentinel.config.store import Store
from sentinel.index import backlog, database
from sentinel.index.builder import Builder
from sentinel.ledger.excerpt import write_excerpt
from sentinel.ledger.reader import Reader
from sentinel.model.bundle import VerifiedBundle
from sentinel.model.entries import Kind
from sentinel.model.errors import Tampered
from sentinel.verify.bundle.proofs import Bundle
from sentinel.verify.bundle.summary import verify_bundle
from sentinel.verify.logs import parse_key

# Anybody can sign a bundle. A record of a run, above all, would name a home on this machine for `diff` to read.
_KINDS = {
    *(Kind.LOG, Kind.ERASURE, Kind.RESEALED, Kind.SALT, Kind.FILE, Kind.DATA),
    *(Kind.HOST, Kind.SPANS, Kind.WITNESS, Kind.VERDICT, Kind.FINDING),
}


@contextmanager
def opened(path: Path, key: str | None, note: str | None = None) -> Iterator[tuple[Store, VerifiedBundle]]:
    """Raises Tampered unless all of it holds. The store is in a private folder, which is removed afterwards."""
    with TemporaryDirectory(prefix="sentinel-bundle-") as name:
        folder = Path(name)
        verifier = None if key is None else parse_key(key)
        found = verify_bundle(path, verifier, note, partial(_unpack, folder, Allowance(path)))
        if found.problem:
            raise Tampered(found.problem)
        yield Store.at(folder), found


def _unpack(folder: Path, allowance: Allowance, bundle: Bundle, stand_ins: dict[int, int]) -> None:
    histories = file_histories(bundle, stand_ins)
    write_excerpt(
        folder, (log for log, _, _ in bundle.logs), (each for each in bundle.entries() if each.kind in _KINDS)
    )
    with (
        closing(Reader.open(folder)) as ledger,
        closing(database.writable(folder, ledger)) as db,
        closing(Builder(db, ledger, excerpt=True)) as builder,
    ):
        allowance.check_records(histories, ledger)
        builder.catch_up(ledger.size())
        if not backlog.is_empty(db):
            builder.parse_backlog()
