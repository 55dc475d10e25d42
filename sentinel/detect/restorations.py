"""Tells a transcript that was put back from one that was tampered with, by its sealed bytes."""

from itertools import chain, takewhile

from sentinel.agents.registry import agent_of_process
from sentinel.index.files import File
from sentinel.index.reconstruction import restores
from sentinel.index.record import Record
from sentinel.index.threads import Thread
from sentinel.index.touches import Touched
from sentinel.model.clock import SECOND, parse_time
from sentinel.model.files import Location
from sentinel.model.host import Actor

EXPLANATION = "a restore: the file again holds the history that was sealed"
_TRIED = 3  # versions
_SLACK = 2 * SECOND


def follows(record: Record, file: File, generation: int) -> bool:
    """Whether a version soon after that one begins with the reconstruction. A copy may be seen half made."""
    if not (thread := _harmed(record, file)):
        return False
    place = next(
        n for n, each in enumerate(thread.versions) if (each.file.id, each.generation) == (file.id, generation)
    )
    between = range(place + 1, min(place + _TRIED, len(thread.versions) - 1))
    half_made = takewhile(lambda each: _is_half_made(thread, each), between)
    return any(restores(thread, each + 1, wholly=False) for each in chain([place], half_made))


def is_behind(record: Record, touch: Touched, location: Location, actor: Actor) -> bool:
    """Whether the write left the file equal to the reconstruction. A later restore excuses no earlier write.

    By the time that it is judged, a resumed agent may have added to the file. That is let pass only for the rename
    with which Sentinel's own command began that version, and not if an agent ran it.
    """
    renamed = _renamed(record, touch, actor)
    for file in record.files_at(location)[-1:]:
        if renamed and max(file.found, file.grown) < renamed <= file.looked:
            return True  # it undid a loss that was never sealed, and brought no new byte
        if thread := _harmed(record, file):
            places = [
                n
                for n, version in enumerate(thread.versions)
                if version.chunks and version.since - _SLACK <= touch.time <= _end(thread, n)
            ]
            return any(
                restores(thread, place, wholly=not (renamed and _began(record, thread, place, touch.path, renamed)))
                for place in places[:_TRIED]
            )
    return False


def _renamed(record: Record, touch: Touched, actor: Actor) -> int | None:
    """When the process put the file in its place, if it looks like `restore --in-place`. Any program can."""
    beneath = any(agent_of_process(each.exe, each.argv) for each in actor.ancestors)
    if beneath or not {"restore", "--in-place"} <= {*actor.process.argv}:
        return None
    near = record.touches.of(touch.path, touch.time - _SLACK, touch.time + _SLACK)
    return next((each.time for each in near if each.pid == touch.pid and each.action == "replace"), None)


def _began(record: Record, thread: Thread, place: int, path: str, time: int) -> bool:
    """Whether that version was not there already at that time."""
    noticed = _end(thread, place - 1)
    if time <= noticed:
        return True
    if not place or thread.versions[place - 1].chunks:
        return False
    earlier = record.touches.of(path, int(noticed) - _SLACK, time - 1)
    return not any(each.action == "replace" for each in earlier)


def _harmed(record: Record, file: File) -> Thread | None:
    """The cheap test first: most files that are rewritten never lost anything."""
    if not file.session or not record.threads.has_loss(file):
        return None
    return record.threads.of_file(file.id)


def _end(thread: Thread, place: int) -> float:
    following = thread.versions[place + 1].cause if place + 1 < len(thread.versions) else None
    return (parse_time(following.time) or 0) + _SLACK if following else float("inf")


def _is_half_made(thread: Thread, place: int) -> bool:
    return _end(thread, place) - _end(thread, place - 1) < _SLACK
