"""Tells a transcript that was put back from one that was tampered with, by its sealed bytes."""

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
    return restores(thread, place + 1, wholly=False) or any(
        _is_half_made(thread, between) and restores(thread, between + 1, wholly=False)
        for between in range(place + 1, min(place + _TRIED, len(thread.versions) - 1))
    )


def is_behind(record: Record, touch: Touched, location: Location, actor: Actor) -> bool:
    """Whether the write left the file equal to the reconstruction.

    By the time that it is judged, a resumed agent may have added to the file. That is let pass for Sentinel's own
    command alone, and not if an agent ran it.
    """
    beneath = any(agent_of_process(each.exe, each.argv) for each in actor.ancestors)
    trusted = not beneath and {"restore", "--in-place"} <= {*actor.process.argv}
    for file in record.files_at(location)[-1:]:
        if thread := _harmed(record, file):
            places = [
                n for n, version in enumerate(thread.versions) if version.chunks and _end(thread, n) >= touch.time
            ]
            return any(restores(thread, place, wholly=not trusted) for place in places[:_TRIED])
    return False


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
