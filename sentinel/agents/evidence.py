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
    """Whether `whole` begins with `start`. A rewritten file may have grown again before it is checked."""
    return all(each == next(whole, None) for each in start)


def setting(loss: Loss, *keys: str) -> object:
    """Returns a value from the agent's settings. `Agent.retention` must list the key."""
    return loss.settings.get(".".join(keys))


def has_expired(age: int, period: int) -> bool:
    """Sentinel sees a file grow a little after the agent wrote it, and a change of clocks may shorten a day."""
    return age >= period - HOUR


def cut_turns(loss: Loss, is_prompt: Callable[[Json], bool]) -> Sequence[Json]:
    """Returns the lost records if they are exactly one prompt and all that followed it, or else an empty list."""
    before, after = loss.before(), loss.after()
    for kept, record in enumerate(before):
        if record != next(after, None):
            tail = [record, *before]
            lost = list(rows(tail))
            return lost if kept and is_prompt(lost[0]) and sorted(tail) == sorted(loss.lost) else []
    return []


def undone_turns(before: Iterator[bytes], after: Iterator[bytes], is_prompt: Callable[[Json], bool]) -> bool:
    """Whether `before` and `after` first differ at a prompt, and `after` has none of the replies that followed it."""
    for record in before:
        if record != (new := next(after, None)):
            replies = {hash(each) for each in before if not is_prompt(try_object(each))}
            return is_prompt(try_object(record)) and replies.isdisjoint(map(hash, [new, *after]))
    return False
