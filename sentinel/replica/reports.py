"""A host's signed report of its state: its checkpoints, with proofs that they extend its earlier ones."""

from collections.abc import Iterable, Iterator
from typing import Annotated

import msgspec

from sentinel.ledger import merkle
from sentinel.ledger.note import Checkpoint, Signer, Verifier, open_checkpoint, open_note
from sentinel.ledger.positions import Positions, point_of, reason_for, tag_of
from sentinel.ledger.reader import Reader
from sentinel.model.replica import Kept, Name, OpenFinding, Point

MAX_BYTES = 4 << 20
LAST_NUMBER = 10**12 - 1
STRIDE, LONG_STRIDE = 16, 256
_HEADING = "sentinel-report/v1\n"  # no log has this name, so a report's signature is never a checkpoint's

_Count = Annotated[int, msgspec.Meta(ge=0, le=1 << 62)]
_Word = Annotated[str, msgspec.Meta(max_length=300)]


class Link(msgspec.Struct, frozen=True, array_like=True):
    size: _Count
    root: bytes
    proof: bytes  # the hashes of a consistency proof, joined


class ReportedLog(msgspec.Struct, frozen=True):
    first: _Count
    key: _Word
    checkpoint: Annotated[str, msgspec.Meta(max_length=1000)]
    reason: _Word
    links: tuple[Link, ...]

    @property
    def signed(self) -> Checkpoint:
        return Checkpoint.parse(self.checkpoint)

    @property
    def point(self) -> Point:
        return point_of(self.key, self.signed.size, self.signed.root)

    def proven(self) -> Iterator[Point]:
        """Yields the earlier points that this log's checkpoint is proved to extend."""
        signed, step = self.signed, merkle.HASH_SIZE
        for link in self.links:
            proof = [link.proof[start : start + step] for start in range(0, len(link.proof), step)]
            if len(link.root) == step and merkle.check_consistency(
                link.size, signed.size, proof, link.root, signed.root
            ):
                yield point_of(self.key, link.size, link.root)


class Report(msgspec.Struct, frozen=True, kw_only=True):
    host: str
    number: _Count
    time: str
    version: _Word
    protection: _Word
    logs: Annotated[tuple[ReportedLog, ...], msgspec.Meta(min_length=1)]
    findings: dict[_Word, _Count] | None
    open: Annotated[tuple[OpenFinding, ...], msgspec.Meta(max_length=100)] = ()
    files: dict[str, str] = {}  # the SHA-256 of what was uploaded with it, by name
    findings_sent: Point | None = None
    content_sent: Point | None = None
    recipient: str | None = None
    finding_text: bool = False

    @property
    def name(self) -> Name:
        return Name(self.number, self.logs[-1].point)

    @property
    def entries(self) -> int:
        return self.logs[-1].first + self.logs[-1].signed.size

    @property
    def kept(self) -> Kept:
        return Kept(self.logs[-1].key, self.logs[-1].checkpoint)


def reach(number: int) -> int:
    """Returns how many earlier reports this one vouches for. Long strides let a reader skip most of a history."""
    return number % STRIDE or (STRIDE if number % LONG_STRIDE else LONG_STRIDE)


def reported_logs(ledger: Reader, points: Positions, earlier: Iterable[Point]) -> tuple[ReportedLog, ...]:
    """Describes each log, with proofs from the earlier sizes. They use this ledger's own roots, so a rewrite shows."""
    wanted, logs = {(point.log, point.size) for point in earlier}, []
    for log, signed in points.logs:
        own, subtrees = tag_of(log.key), ledger.subtrees(log)
        links = tuple(
            Link(size, merkle.root(size, subtrees), b"".join(merkle.prove_consistency(size, signed.size, subtrees)))
            for size in sorted(size for tag, size in wanted if tag == own and 0 < size < signed.size)
        )
        logs.append(ReportedLog(log.first, log.key, log.checkpoint, reason_for(ledger, log.first)[:300], links))
    return tuple(logs)


def sign(report: Report, signer: Signer) -> bytes:
    return signer.sign(f"{_HEADING}{msgspec.json.encode(report).decode()}\n").encode()


def opened(data: bytes) -> Report | None:
    """Decodes a report. None unless its last log's key signed it, and each log's key signed that log's checkpoint."""
    try:
        note = data.decode()
        report = msgspec.json.decode(note.removeprefix(_HEADING).partition("\n")[0], type=Report)
        for log in report.logs:
            open_checkpoint(log.checkpoint, Verifier.parse(log.key))
        return report if open_note(note, Verifier.parse(report.logs[-1].key)).startswith(_HEADING) else None
    except (ValueError, RecursionError, msgspec.DecodeError):
        return None
