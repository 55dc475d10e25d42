"""Tells a transcript that was put back from one that was tampered with, by its sealed bytes."""

from dataclasses import replace
from functools import partial
from itertools import chain, takewhile

from sentinel.agents.registry import agent_of_process
from sentinel.index.file_events import Touched
from sentinel.index.files import File, Look
from sentinel.index.history import Thread
from sentinel.index.reconstruction import Rewrites, has_lines, lacks_a_record, restores
from sentinel.index.record import Record
from sentinel.model.clock import SECOND, parse_time
from sentinel.model.files import Location
from sentinel.model.host import Actor

EXPLANATION = "a restore: the file again holds the history that was sealed"
_TRIED = 3  # versions
_SLACK = 2 * SECOND


def follows(record: Record, file: File, generation: int) -> bool:
    """Whether a version soon after this generation restores the sealed history. A copy may be seen half made."""
    if not (rewrites := _harmed(record, file, generation + 1)):
        return False
    thread, place = rewrites.thread, rewrites.places[file.id, generation]
    between = range(place + 1, min(place + _TRIED, len(thread.versions) - 1))
    half_made = takewhile(lambda each: _is_half_made(thread, each), between)
    possible = filter(rewrites.may_restore, (each + 1 for each in chain([place], half_made)))
    return any(restores(thread, each, wholly=False) for each in possible)


def is_behind(record: Record, touch: Touched, location: Location, actor: Actor) -> bool:
    """Whether the write left the file equal to the reconstruction. A later restore excuses no earlier write.

    Only sealed bytes decide this, since any program can call itself `restore --in-place`.
    """
    for file in record.files_at(location)[-1:]:
        look, earlier = _look_after_rename(record, touch, file)
        beneath = any(agent_of_process(each.exe, each.argv) for each in actor.ancestors)
        if look and earlier and (look.generation, look.size) == (earlier.generation, earlier.size) and not beneath:
            return True  # it brought no new byte
        first = look.generation if look else record.generation_at(file, touch.time - _SLACK)
        if not (rewrites := _harmed(record, file, first)):
            return False
        thread = rewrites.thread
        if look:
            if not rewrites.may_restore(place := rewrites.places[file.id, look.generation]):
                return False
            # A resumed agent may have added to the file since, so it counts as that look found it.
            found = replace(thread.versions[place], chunks=partial(record.chunks, file, look.generation, look.size))
            return restores(replace(thread, versions=(*thread.versions[:place], found)), place, wholly=True)
        places = [
            n
            for n, version in enumerate(thread.versions)
            if version.chunks and version.since - _SLACK <= touch.time <= _end(thread, n)
        ]
        return any(restores(thread, place, wholly=True) for place in filter(rewrites.may_restore, places[:_TRIED]))
    return False


def _look_after_rename(record: Record, touch: Touched, file: File) -> tuple[Look | None, Look | None]:
    """If the writer renamed a file into place, returns the look that found that file and the look before it."""
    near = record.touches.of(touch.path, touch.time, touch.time + _SLACK)
    renamed = next((each.time for each in near if each.pid == touch.pid and each.action == "replace"), None)
    if renamed is None:
        return None, None
    looks = record.looks(file)
    # The host may stamp the rename after the mirror has seen it, but a rename sets the ctime.
    later = [number for number, look in enumerate(looks) if look.time >= renamed - _SLACK]
    if not later:
        return None, None
    number = min(later, key=lambda each: abs(looks[each].changed - renamed))
    return looks[number], looks[number - 1] if number and looks[number - 1].time < renamed else None


def _harmed(record: Record, file: File, first: int) -> Rewrites | None:
    """Returns the file's rewrites, unless a cheap test shows that no version tried from `first` on is a restore.

    Most files never lost a record. One that loses some in every round still lacks what it lost first.
    """
    if not file.session or not record.threads.has_loss(file):
        return None
    if has_lines(file) and (intact := record.threads.last_intact(file)) and first > intact + 1:
        tried = range(first, min(first + _TRIED, file.last + 1))
        if all(lacks_a_record(record.lines(file, each), record.lines(file, intact)) for each in tried):
            return None
    return record.rewrites(file.id)


def _end(thread: Thread, place: int) -> float:
    following = thread.versions[place + 1].cause if place + 1 < len(thread.versions) else None
    return (parse_time(following.time) or 0) + _SLACK if following else float("inf")


def _is_half_made(thread: Thread, place: int) -> bool:
    return _end(thread, place) - _end(thread, place - 1) < _SLACK
