"""Opens a bundle as a store of its own, so that the requests which read a store read it too."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import chain, repeat
from pathlib import Path
from tempfile import TemporaryDirectory

from sentinel.agents import framing
from sentinel.agents.registry import agent_named
from sentinel.api.bundle_extraction import file_histories
from sentinel.config.store import Store
from sentinel.index import backlog, database
from sentinel.index.builder import Builder
from sentinel.index.files import place_of
from sentinel.ledger.excerpt import write_excerpt
from sentinel.ledger.reader import Reader
from sentinel.model.bundle import VerifiedBundle
from sentinel.model.entries import Kind
from sentinel.model.errors import SentinelError, Tampered
from sentinel.model.files import FileHistory, Gap, Hole, StreamBytes
from sentinel.model.runs import Limits
from sentinel.model.text import byte_size
from sentinel.verify.bundle import archive
from sentinel.verify.bundle.proofs import Bundle
from sentinel.verify.bundle.summary import verify_bundle
from sentinel.verify.logs import parse_key

# Anybody can sign a bundle. A record of a run, above all, would name a home on this machine for `diff` to read.
_KINDS = {
    *(Kind.LOG, Kind.ERASURE, Kind.RESEALED, Kind.SALT, Kind.FILE, Kind.DATA),
    *(Kind.HOST, Kind.SPANS, Kind.WITNESS, Kind.VERDICT, Kind.FINDING),
}
_FREE, _GROWTH = 32 << 20, 100  # a transcript compresses to about a tenth
_RECORD_BYTES = 256  # the memory that a record takes when versions are compared, however short it is
_REPEATS = 32  # what a version repeats of the one before costs time, but next to no memory


class Allowance:
    """Limits how far a bundle may expand when read. The limit grows with its size, so a small one is cheap to open."""

    def __init__(self, path: Path) -> None:
        """Refuses the bundle if its members declare too large a size. No member is read past its declared size."""
        with archive.opened(path) as members:
            self._size, unpacked = path.stat().st_size, sum(each.file_size for each in members.infolist())
        self._limit = _FREE + _GROWTH * self._size
        self._held = self._read = 0
        if unpacked > self._limit:
            raise self._exceeded()

    def check_records(self, histories: Iterable[FileHistory], source: StreamBytes) -> None:
        """Counts the records of every version against the limit, since a few sealed bytes can expand to very many."""
        for history in histories:
            location = history.location
            agent, place = agent_named(location.agent).reader_of(location.name), place_of(location)
            earlier: list[int] = []
            for generation in range(1, len(history.generations) + 1):
                records = framing.records(self._counted(history.read(source, generation)), agent, place, Limits())
                hashes = []
                for record, before in zip(records, chain(earlier, repeat(None)), strict=False):
                    hashes.append(hash(record))
                    cost = len(record) + _RECORD_BYTES
                    self._spend(read=cost, held=0 if hashes[-1] == before else cost)
                earlier = hashes

    def _counted(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            self._spend(read=_RECORD_BYTES if isinstance(chunk, Gap | Hole) else len(chunk), held=0)
            yield chunk

    def _spend(self, *, read: int, held: int) -> None:
        self._read, self._held = self._read + read, self._held + held
        if self._held > self._limit or self._read > _REPEATS * self._limit:
            raise self._exceeded()

    def _exceeded(self) -> SentinelError:
        return SentinelError(
            f"This bundle expands too far to be read: the limit for one of {byte_size(self._size)} is"
            f" {byte_size(self._limit)}. If you trust it, write out its files with:"
            " sentinel verify BUNDLE --key KEY --extract DIR"
        )


@contextmanager
def opened(path: Path, key: str | None, note: str | None = None) -> Iterator[tuple[Store, VerifiedBundle]]:
    """Verifies a bundle, or raises Tampered, and yields it as a store in a private temporary folder."""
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
