"""Reads a thread's history as a conversation."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

from sentinel.agents.parts import Part
from sentinel.agents.reading import speaker
from sentinel.index.call_identity import MAX_TEXT, looks_random
from sentinel.index.history import Held, Thread
from sentinel.model.clock import rfc3339
from sentinel.model.investigation import Cause, Fate, Says, Turn
from sentinel.model.views import CallView


def turns(
    thread: Thread, calls: Iterable[CallView], withdrawn: Mapping[str, Cause], *, everything: bool
) -> Iterator[Turn]:
    """`everything` adds the records that say nothing. One with a fate is always there."""
    file = thread.file
    speech, repeats = speaker(file.agent, file.place.role), _Repeats()
    judged = _Verdicts(calls)
    for held in thread.history():
        spoken = speech(held.record)
        parts = [part for part in spoken.parts if repeats.is_new(part, held)]
        if not parts and (everything or held.fate):
            parts = [Part(Says.RECORD, spoken.label)]
        for part in parts:
            call, time = judged.of(part), part.time or spoken.time
            hidden = None if held.fate else withdrawn.get(part.call or "")
            yield Turn(
                session=file.session,
                agent=file.history.location.agent,
                path=file.path,
                generation=held.version.generation or 0,
                line=held.line,
                time=None if time is None else rfc3339(time),
                kind=part.says,
                text=part.text,
                tool=part.tool,
                call=part.call,
                verdict=call.verdict if call else None,
                reason=call.reason if call else None,
                fate=Fate.REMOVED if hidden else held.fate,
                cause=hidden or held.cause,
            )


class _Verdicts:
    """Each of the calls that share an id has its own."""

    def __init__(self, calls: Iterable[CallView]) -> None:
        self._views: defaultdict[tuple[object, ...], list[CallView]] = defaultdict(list)
        self._taken: Counter[tuple[object, ...]] = Counter()
        for view in calls:
            self._views[view.id, view.command, view.time].append(view)
            self._views[view.id, view.command].append(view)

    def of(self, part: Part) -> CallView | None:
        if part.says is not Says.CALL or not (call := part.telling):
            return None
        alike = (call.id, call.command and call.command[:MAX_TEXT])
        for key in ((*alike, call.time and rfc3339(call.time)), alike):
            if views := self._views.get(key):
                self._taken[key] += 1
                return views[min(self._taken[key], len(views)) - 1]
        return None


class _Repeats:
    """Knows a call as the index does: see `identity`."""

    def __init__(self) -> None:
        self._seen: set[int] = set()
        self._announced: set[str | None] = set()
        self._unanswered: Counter[str | None] = Counter()

    def is_new(self, part: Part, held: Held) -> bool:
        if part.says is Says.CALL and not part.echo:
            self._announced.add(part.call)
        if part.echo and part.says is Says.RESULT and part.call in self._announced:
            return False
        if not (identity := part.call or part.message):
            return True
        said = hash((identity, part.says, part.text, part.tool))
        new, call = said not in self._seen, part.telling
        if call and (call.record or not call.retold):
            this = hash((said, call.record if looks_random(call.record) else (call.record, call.time), call.position))
            new = this not in self._seen
            self._seen.add(this)
        elif part.says is Says.RESULT:
            new = new or self._unanswered[part.call] > 0
        self._seen.add(said)
        if new and part.says is Says.CALL:
            self._unanswered[part.call] += 1
        elif new and part.says is Says.RESULT and self._unanswered[part.call]:
            self._unanswered[part.call] -= 1
        return new or held.fate is Fate.REPLACEMENT
