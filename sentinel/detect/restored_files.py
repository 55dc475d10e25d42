"""Tells a transcript that was put back from one that was tampered with, by its sealed bytes."""

from collections.abc import Sequence
from functools import partial
from itertools import takewhile

from sentinel.agents.registry import agent_of_process
from sentinel.index.file_events import Touched
from sentinel.index.files import File, Look
from sentinel.index.history import Version
from sentinel.index.record import Record
from sentinel.model.clock import MINUTE, SECOND, parse_time
from sentinel.model.files import Location
from sentinel.model.host import Actor

EXPLANATION = "a restore: the file again holds the history that was sealed"
_TRIED = 3  # versions
_SLACK = 2 * SECOND


def follows(record: Record, file: File, generation: int) -> bool:
    """Whether a version soon after this generation restores the sealed history. A copy may be seen half made."""
    if not _was_harmed(record, file):
        return False
    versions = record.restores.versions_from(file, generation, _TRIED + 1)
    between = range(1, min(_TRIED, len(versions) - 1))
    half_made = sum(1 for _ in takewhile(lambda each: _is_half_made(versions, each), between))
    return any(record.restores.is_restore(each, wholly=False) for each in versions[1 : half_made + 2])


def is_behind(record: Record, touch: Touched, location: Location, actor: Actor) -> bool:
    """Whether the write left the file equal to the reconstruction. A later restore excuses no earlier write.

    Only sealed bytes decide this, since any program can call itself `restore --in-place`.
    """
    for file in record.files_at(location)[-1:]:
        look, earlier = _look_after_rename(record, touch, file)
        beneath = any(agent_of_process(each.exe, each.argv) for each in actor.ancestors)
        if look and earlier and (look.generation, look.size) == (earlier.generation, earlier.size) and not beneath:
            return True  # it brought no new byte
        if not _was_harmed(record, file):
            return False
        if look:
            # A resumed agent may have added to the file since, so it counts as that look found it.
            found = Version(file, look.generation, partial(record.chunks, file, look.generation, look.size))
            return record.restores.is_restore(found, wholly=True)
        start = touch.time - _SLACK
        first = next((each for each in record.threads.chain_of(file) if each.looked >= start), file)
        versions = record.restores.versions_from(record.file(first.id), record.generation_at(first, start), 2 * _TRIED)
        during = [
            version
            for n, version in enumerate(versions)
            if version.chunks and version.since - _SLACK <= touch.time <= _end(versions, n)
        ]
        return any(record.restores.is_restore(each, wholly=True) for each in during[:_TRIED])
    return False


def _look_after_rename(record: Record, touch: Touched, file: File) -> tuple[Look | None, Look | None]:
    """If the writer renamed a file into place, returns the look that found that file and the look before it."""
    near = record.touches.of(touch.path, touch.time, touch.time + _SLACK)
    renamed = next((each.time for each in near if each.pid == touch.pid and each.action == "replace"), None)
    if renamed is None:
        return None, None
    looks = record.looks(file, (renamed - _SLACK) // MINUTE * MINUTE)
    # The host may stamp the rename after the mirror has seen it, but a rename sets the ctime.
    later = [number for number, look in enumerate(looks) if look.time >= renamed - _SLACK]
    if not later:
        return None, None
    number = min(later, key=lambda each: abs(looks[each].changed - renamed))
    return looks[number], looks[number - 1] if number and looks[number - 1].time < renamed else None


def _was_harmed(record: Record, file: File) -> bool:
    return bool(file.session) and record.threads.has_loss(file)


def _end(versions: Sequence[Version], place: int) -> float:
    following = versions[place + 1].cause if place + 1 < len(versions) else None
    return (parse_time(following.time) or 0) + _SLACK if following else float("inf")


def _is_half_made(versions: Sequence[Version], place: int) -> bool:
    return _end(versions, place) - _end(versions, place - 1) < _SLACK
