"""What a file has lost or gained, record by record."""

from collections.abc import Iterator, Mapping
from itertools import chain, islice, pairwise

import msgspec

from sentinel.agents import framing
from sentinel.agents.fields import try_object
from sentinel.agents.reading import speaker
from sentinel.index.history import Held, Thread
from sentinel.investigate.records import FieldChange, RecordChange
from sentinel.model.calls import Cause, Fate, Says
from sentinel.model.clock import rfc3339
from sentinel.model.text import to_text

_MAX_FIELDS = 50
_MAX_DEPTH = 32
_ABSENT = object()


def changes(thread: Thread, withdrawn: Mapping[str, Cause]) -> Iterator[RecordChange]:
    file = thread.file
    if len(thread.versions) == 1 and not withdrawn:
        return
    speech = speaker(file.agent, file.place.role)
    for held, following in pairwise(chain(thread.history(), [None])):
        assert held
        spoken = speech(held.record)
        calls = tuple(part.call for part in spoken.parts if part.says is Says.CALL and part.call)
        hidden = None if held.fate else next((withdrawn[call] for call in calls if call in withdrawn), None)
        if not (fate := Fate.REMOVED if hidden else held.fate):
            continue
        first = next((part for part in spoken.parts if part.says is Says.CALL), next(iter(spoken.parts), None))
        label = spoken.label if not first or first.says is Says.RECORD else str(first.says)
        yield RecordChange(
            session=file.session,
            path=file.path,
            generation=held.version.generation,
            line=held.line,
            time=None if spoken.time is None else rfc3339(spoken.time),
            fate=fate,
            label=f"{first.tool} call" if first and first.tool else label,
            text="\n".join(part.text for part in spoken.parts),
            record=_text(held.record),
            calls=calls,
            fields=_fields(held, following) if held.fate is Fate.ALTERED and following else (),
            cause=hidden or held.cause,
        )


def _text(record: framing.Record) -> str:
    return str(record) if isinstance(record, framing.Unparsed) else to_text(record)


def _fields(old: Held, new: Held) -> tuple[FieldChange, ...]:
    before, after = try_object(old.record), try_object(new.record)
    return tuple(islice(_differences("", before, after, 0), _MAX_FIELDS)) if before and after else ()


def _differences(path: str, before: object, after: object, depth: int) -> Iterator[FieldChange]:
    if depth < _MAX_DEPTH and isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            inner = f"{path}.{key}" if path else key
            yield from _differences(inner, before.get(key, _ABSENT), after.get(key, _ABSENT), depth + 1)
    elif depth < _MAX_DEPTH and isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for place, pair in enumerate(zip(before, after, strict=True)):
            yield from _differences(f"{path}[{place}]", *pair, depth + 1)
    elif (shown := (_shown(before), _shown(after)))[0] != shown[1] or type(before) is not type(after):
        yield FieldChange(path, *shown)


def _shown(value: object) -> str | None:
    return None if value is _ABSENT else value if isinstance(value, str) else msgspec.json.encode(value).decode()
