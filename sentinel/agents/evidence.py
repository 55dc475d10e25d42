"""Checks on a `Loss` that agents use to recognise their own housekeeping."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from sentinel.agents.base import Loss
from sentinel.agents.fields import Json, try_object
from sentinel.agents.salvage import salvage
from sentinel.model.clock import HOUR


def rows(records: Iterable[bytes]) -> Iterator[Json]:
    """Each record as an object. A line that holds none gives an empty one, so that it is still counted."""
    for record in records:
        if row := try_object(record):
            yield row
        else:
            yield from [try_object(each) for each in salvage(record)[0]] or [{}]


def begins(whole: Iterator[object], start: Iterable[object]) -> bool:
    """Whether `whole` begins with `start`. A file may have grown again by the time that its rewrite is weighed."""
    return all(each == next(whole, None) for each in start)


def setting(loss: Loss, *keys: str) -> object:
    """A value in the agent's settings. Its `retention` must list the key."""
    return loss.settings.get(".".join(keys))


def has_expired(age: int, period: int) -> bool:
    """Sentinel sees a file grow a little after the agent wrote it, and a change of clocks may shorten a day."""
    return age >= period - HOUR


def cut_turns(loss: Loss, is_prompt: Callable[[Json], bool]) -> Sequence[Json]:
    """The records that were lost, if they are all that followed some prompt, and that prompt. Otherwise none."""
    before, after = loss.before(), loss.after()
    for kept, record in enumerate(before):
        if record != next(after, None):
            tail = [record, *before]
            lost = list(rows(tail))
            return lost if kept and is_prompt(lost[0]) and sorted(tail) == sorted(loss.lost) else []
    return []


def undone_turns(before: Iterator[bytes], after: Iterator[bytes], is_prompt: Callable[[Json], bool]) -> bool:
    """Whether the two part at a prompt, and none of the replies that followed it is left."""
    for record in before:
        if record != (new := next(after, None)):
            replies = {hash(each) for each in before if not is_prompt(try_object(each))}
            return is_prompt(try_object(record)) and replies.isdisjoint(map(hash, [new, *after]))
    return False
