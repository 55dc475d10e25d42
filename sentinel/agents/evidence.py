"""Questions about a `Loss` that several agents' housekeeping turns on."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from sentinel.agents.base import Loss
from sentinel.agents.fields import Json, as_object, try_object
from sentinel.agents.salvage import salvage
from sentinel.model.clock import HOUR
from sentinel.model.text import plain_json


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
    """A value in the agent's settings.json, which may hold comments."""
    value: object = try_object(plain_json(loss.setting("settings.json") or b""))
    for key in keys:
        value = as_object(value).get(key)
    return value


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
