"""The fullest history of a transcript that its agent can resume, and whether a file is just that.

Lost records come back, unless the agent's own housekeeping took them out of a file that it kept, as a rewind does.
What was put in their place, or among them, goes, and what was moved returns, unless housekeeping explains that too.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from hashlib import sha256
from itertools import chain, zip_longest

from sentinel.agents import framing
from sentinel.agents.base import Role
from sentinel.agents.evidence import begins
from sentinel.agents.fields import try_object
from sentinel.agents.salvage import salvage
from sentinel.index.files import File
from sentinel.index.history import Held, Thread, Version
from sentinel.model.calls import Cause, Fate
from sentinel.model.findings import Severity

TRIED = 8  # of the latest versions, for one that is the reconstruction already


@dataclass(frozen=True)
class Reconstruction:
    thread: Thread
    records: int
    regained: int  # how many of these records the last version lacks
    dropped: int  # how many of the last version's records are left out
    exact: Version | None  # a version whose bytes can be used as they are

    def chunks(self) -> Iterator[bytes]:
        if self.exact and self.exact.chunks:
            return self.exact.chunks()
        return (record + b"\n" for record in _wanted(self.thread) if isinstance(record, bytes))


def reconstruct(thread: Thread) -> Reconstruction:
    digest, records, regained, dropped = sha256(), 0, 0, 0
    unreadable = False
    for held in _history(thread):
        gone = bool(held.fate and held.fate.is_loss)
        kept = list(_kept(thread, held))
        dropped += not gone and not belongs(held)
        for record in kept:
            digest.update(mark_of(record))
            records, regained = records + 1, regained + gone
            unreadable |= isinstance(record, framing.Unparsed)
    own = [each for each in reversed(thread.versions) if each.chunks and each.file is thread.file]
    exact = next((each for each in own[:TRIED] if _digest(thread, each) == digest.digest()), None)
    if not exact and (unreadable or not _is_lines(thread)):
        # Records cannot be put back into such a file, so its longest version stands for them.
        exact = max(own, key=lambda each: sum(1 for _ in thread.records(each)))
        last = thread.versions[-1]
        records = sum(1 for _ in thread.records(exact))
        regained, dropped = max(records - sum(1 for _ in thread.records(last)), 0), 0
    return Reconstruction(thread, records, regained, dropped, exact)


def restores(thread: Thread, place: int, *, wholly: bool) -> bool:
    """Whether that version begins with the reconstruction of those before it or, `wholly`, is nothing else."""
    if not place or not any(version.chunks for version in thread.versions[:place]):
        return False
    earlier = thread.before(place)
    wanted = _marks(_wanted(earlier))
    if not _is_lines(earlier) and (exact := reconstruct(earlier).exact):
        wanted = _marks(record for _, record in earlier.records(exact))
    if (first := next(wanted, None)) is None:
        return False  # any file begins with nothing
    wanted, found = chain([first], wanted), _marks(record for _, record in thread.records(thread.versions[place]))
    return all(one == other for one, other in zip_longest(wanted, found)) if wholly else begins(found, wanted)


def _is_lines(thread: Thread) -> bool:
    return has_lines(thread.file)


def has_lines(file: File) -> bool:
    return file.place.role is Role.TRANSCRIPT and not file.place.document and not file.path.endswith(".zst")


def _history(thread: Thread) -> Iterator[Held]:
    return thread.history(undone=is_undone)


def is_undone(cause: Cause) -> bool:
    return not is_housekeeping(cause)


def _wanted(thread: Thread) -> Iterator[framing.Record]:
    return (record for held in _history(thread) for record in _kept(thread, held))


def _kept(thread: Thread, held: Held) -> Iterable[framing.Record]:
    if not belongs(held):
        return ()
    return readable(held.record, as_it_is=not _is_lines(thread) or was_always_there(thread, held))


def was_always_there(thread: Thread, held: Held) -> bool:
    return held.version is thread.versions[0] and held.fate is None


def readable(record: framing.Record, *, as_it_is: bool) -> Iterator[framing.Record]:
    """Yields what is kept of a record. Torn bytes and NULs are dropped, since they could stop the agent resuming."""
    if isinstance(record, framing.Erased):
        return
    if isinstance(record, framing.Unparsed) or as_it_is or try_object(record):
        yield record
    elif try_object(bare := record.strip(b"\0")):
        yield bare
    else:
        yield from salvage(record)[0]


def belongs(held: Held) -> bool:
    if held.arrived and not is_housekeeping(held.arrived):
        return False
    if held.fate in (Fate.REMOVED, Fate.ALTERED) and held.cause:
        return held.cause.how == "deleted" or not is_housekeeping(held.cause)
    return True


def is_housekeeping(cause: Cause) -> bool:
    return cause.severity is Severity.INFO


def _digest(thread: Thread, version: Version) -> bytes:
    digest = sha256()
    for mark in _marks(record for _, record in thread.records(version)):
        digest.update(mark)
    return digest.digest()


def _marks(records: Iterable[framing.Record]) -> Iterator[bytes]:
    return map(mark_of, records)


def mark_of(record: framing.Record) -> bytes:
    return sha256(record.digest if isinstance(record, framing.Unparsed) else record).digest()[:16]
