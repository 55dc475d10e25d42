"""How a watched file changed, and the fold that turns those records into its generations.

A file's DATA bodies, end to end, form its stream's bytes. A generation is a list of ranges of those bytes. DATA
extends the generation that was begun or resumed last; every record says in `at` how many bytes came before it.
"""

from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator
from sys import intern
from typing import Annotated, Literal, Protocol

import msgspec

Range = tuple[int, int]  # offset in the stream, length
NULS = -1  # as the offset of a generation's range: a hole in a sparse file, which the stream does not hold
LEAST_GAP = 64 << 10  # a shorter hole is sealed and read as data
_GAP_SHOWN = 4096
_FEW_RANGES = 16
_FIRST_BATCH, _LARGEST_BATCH = 16 << 10, 8 << 20  # bytes that are fetched ahead


class Location(msgspec.Struct, frozen=True, gc=False):
    """Where a file lies: `name` below the folder `base`, which is relative to the home unless it is outside."""

    agent: str
    base: str
    name: str

    @property
    def path(self) -> str:
        return f"{self.base}/{self.name}" if self.base else self.name


class Fingerprint(msgspec.Struct, frozen=True, array_like=True, gc=False):
    inode: int
    size: int
    mtime_ns: int
    ctime_ns: int


class _Record(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    at: int


class Found(_Record, frozen=True, tag="found"):
    """The first record of every file's stream. It begins generation 1."""

    location: Location


class Begun(_Record, frozen=True, tag="begun"):
    """The file stopped being an extension of its last generation, so a new one begins, empty."""

    why: Literal["cut", "edited", "replaced", "recreated"]


class Copied(_Record, frozen=True, tag="copied"):
    """The growing generation gains bytes that an earlier one already holds."""

    generation: int
    offset: int
    length: int


class Zeros(_Record, frozen=True, tag="zeros"):
    """The growing generation gains NULs: the file is sparse there."""

    length: Annotated[int, msgspec.Meta(gt=0, le=2**63 - 1)]


class Resumed(_Record, frozen=True, tag="resumed"):
    """DATA now extends this generation: someone is still writing to a file that was unlinked or replaced."""

    generation: int


class Moved(_Record, frozen=True, tag="moved"):
    location: Location


class Deleted(_Record, frozen=True, tag="deleted"):
    folder: str | None = None  # the highest folder that went with it
    folder_changed: int | None = None  # the ctime of the nearest folder that is left, which no user can set


class Seen(_Record, frozen=True, tag="seen"):
    """The whole file was compared, and equalled the last generation."""

    fingerprint: Fingerprint
    grown: int  # when it last gained bytes, by a clock that its owner cannot set back
    racy: bool = False  # it had changed so recently that another change could keep this fingerprint
    target: str | None = None  # where it really is, if a link leads there


class Named(_Record, frozen=True, tag="named"):
    """Names the file's session, because the records that named it have been erased."""

    session: str


class Masked(_Record, frozen=True, tag="masked"):
    """In the next `length` bytes, stars and blanks stand for text that was erased before."""

    length: int


FileRecord = Found | Begun | Copied | Zeros | Resumed | Moved | Deleted | Seen | Named | Masked
decode_file_record = msgspec.json.Decoder(FileRecord).decode


class Skip(msgspec.Struct, frozen=True):
    """Something in a watched folder is not being sealed. An empty reason says that this has ended."""

    location: Location
    reason: str
    blinding: bool = False  # it is, or hides, something that was being sealed


class Hole(bytes):
    """NULs in the place of bytes that were erased or never kept. It is always a chunk of its own."""

    reason: str
    entry: int  # whose bytes they were, which tells two holes of one length apart
    proof: Callable[[bytes], bool] | None  # whether those are the missing bytes, where a hash of them is sealed

    def __new__(cls, length: int, reason: str, entry: int = 0, proof: Callable[[bytes], bool] | None = None) -> "Hole":
        hole = super().__new__(cls, length)
        hole.reason, hole.entry, hole.proof = reason, entry, proof
        return hole


class Gap(bytes):
    """The NULs of a hole in a sparse file. It is always a chunk of its own.

    `len` is the hole's, which may be terabytes, but it holds only a few of them. That is enough for reading text. To
    write or compare a file byte for byte, use `system.sparse_files`.
    """

    _length: int

    def __new__(cls, length: int) -> "Gap":
        gap = super().__new__(cls, _GAP_SHOWN + length % 4)  # UTF-16 and UTF-32 stay in step
        gap._length = length
        return gap

    def __len__(self) -> int:
        return self._length


class StreamBytes(Protocol):
    def stream_bytes(self, stream: bytes, offset: int, length: int) -> Iterator[bytes]: ...


class Generation:
    __slots__ = ("_starts", "ranges", "size")

    def __init__(self) -> None:
        self.ranges: list[Range] = []
        self.size = 0
        self._starts: list[int] | None = None  # where each range begins, once there are too many to go through

    def extend(self, offset: int, length: int) -> None:
        if self.ranges and offset == (NULS if self.ranges[-1][0] == NULS else sum(self.ranges[-1])):
            self.ranges[-1] = (self.ranges[-1][0], self.ranges[-1][1] + length)
        elif length:
            self.ranges.append((offset, length))
        self.size += length

    @property
    def stored(self) -> int:
        """The generation's size without its sparse holes."""
        return sum(length for offset, length in self.ranges if offset != NULS)

    def slice(self, start: int, end: int) -> list[Range]:
        """Returns the ranges of the stream that hold this generation's bytes from `start` to `end`."""
        return [piece for piece in self.pieces(start, end) if piece[0] != NULS]

    def pieces(self, start: int, end: int) -> list[Range]:
        """Like `slice`, but includes the sparse holes, as ranges whose offset is NULS."""
        pieces, (index, position) = [], self._range_at(start)
        while index < len(self.ranges) and position < end:
            offset, length = self.ranges[index]
            low, high = max(start, position), min(end, position + length)
            if low < high:
                pieces.append((NULS if offset == NULS else offset + low - position, high - low))
            index, position = index + 1, position + length
        return pieces

    def _range_at(self, start: int) -> tuple[int, int]:
        """The index and the position of a range that does not begin after `start`."""
        if len(self.ranges) < _FEW_RANGES:
            return 0, 0
        starts = self._starts = self._starts or [0]
        for _, length in self.ranges[len(starts) - 1 : -1]:
            starts.append(starts[-1] + length)
        index = max(bisect_right(starts, start) - 1, 0)
        return index, starts[index]


class Generations(Protocol):
    """A list, or the index's stand-in for a long one."""

    def __len__(self) -> int: ...
    def __getitem__(self, place: int, /) -> Generation: ...
    def __iter__(self) -> Iterator[Generation]: ...
    def append(self, generation: Generation, /) -> None: ...


class FileHistory:
    """Everything that one file's stream says so far. Generations are numbered from 1."""

    __slots__ = ("generations", "growing", "location", "present", "sealed", "seen", "stream")

    def __init__(self, stream: bytes, location: Location) -> None:
        self.stream = stream
        # The daemon keeps one of these for every file, and thousands lie in one folder.
        self.location = Location(intern(location.agent), intern(location.base), location.name)
        self.generations: Generations = [Generation()]
        self.growing = 1
        self.present = True
        self.sealed = 0
        self.seen: Seen | None = None

    @property
    def size(self) -> int:
        return self.generations[-1].size

    def advance(self, sealed: int) -> None:
        """Take in the DATA up to that offset of the stream."""
        if sealed > self.sealed:
            self.generations[self.growing - 1].extend(self.sealed, sealed - self.sealed)
            self.sealed = sealed

    def apply(self, record: FileRecord) -> None:
        self.advance(record.at)
        match record:
            case Begun():
                self.generations.append(Generation())
                self.growing, self.present = len(self.generations), True
            case Copied(generation=source, offset=offset, length=length):
                for piece in self.generations[source - 1].pieces(offset, offset + length):
                    self.generations[self.growing - 1].extend(*piece)
            case Zeros():
                self.generations[self.growing - 1].extend(NULS, record.length)
            case Resumed():
                self.growing = record.generation
            case Moved():
                self.location = record.location
            case Deleted():
                self.present = False
            case Seen():
                self.seen = record

    def with_only(self, generations: Collection[int]) -> "FileHistory":
        """Returns a copy in which only these generations have content, which is cheap to send to another process."""
        copy = FileHistory(self.stream, self.location)
        copy.generations = kept = [Generation()] * max(generations)
        for number in generations:
            wanted = kept[number - 1] = Generation()
            wanted.ranges, wanted.size = self.generations[number - 1].ranges.copy(), self.generations[number - 1].size
        return copy

    def read(self, source: StreamBytes, generation: int, start: int = 0, end: int | None = None) -> Iterator[bytes]:
        wanted = self.generations[generation - 1]
        for batch in _batches(wanted.pieces(start, wanted.size if end is None else end)):
            # A body is unpacked whole, so ranges that jump between bodies are fetched in the stream's order.
            stored = sorted({each for each in batch if each[0] != NULS}) if len(batch) > 1 else ()
            fetched = {each: list(source.stream_bytes(self.stream, *each)) for each in stored}
            for offset, length in batch:
                if offset == NULS:
                    yield Gap(length) if length >= LEAST_GAP else bytes(length)
                else:
                    yield from fetched.get((offset, length)) or source.stream_bytes(self.stream, offset, length)


def _batches(ranges: Iterable[Range]) -> Iterator[list[Range]]:
    """Groups short ranges. The first groups are small, since many readers want only a file's beginning."""
    batch, size, room = list[Range](), 0, _FIRST_BATCH
    for piece in ranges:
        if batch and size + piece[1] > room:
            yield batch
            batch, size, room = [], 0, min(8 * room, _LARGEST_BATCH)
        batch.append(piece)
        size += piece[1]
    yield batch


def merged_ranges(ranges: Iterable[Range]) -> list[Range]:
    """Sorts the ranges, and joins those that touch or overlap."""
    found: list[Range] = []
    for offset, length in sorted(ranges):
        if found and offset <= sum(found[-1]):
            found[-1] = (found[-1][0], max(found[-1][1], offset + length - found[-1][0]))
        elif length > 0:
            found.append((offset, length))
    return found


def ranges_without(ranges: Iterable[Range], others: Iterable[Range]) -> list[Range]:
    left, taken, index = [], merged_ranges(others), 0
    for offset, length in merged_ranges(ranges):
        end = offset + length
        while index < len(taken) and taken[index][0] < end:
            left.append((offset, taken[index][0] - offset))
            offset = max(offset, sum(taken[index]))
            if offset > end:
                break
            index += 1
        left.append((offset, end - offset))
    return [each for each in left if each[1] > 0]
