"""Replays the edits that Gemini makes by appending, to tell which calls its own reader no longer shows.

Gemini rewinds, compacts and discards in this way, and a shell can append the same records. So an edit is explained
only if it has the shape of one of those, and did not arrive while a shell call of this session was running.

The state lives in `Memory`:
    messages   the visible ones, in order: [key, is a prompt, calls that it holds, calls that it quotes]
    ran        for each visible call that succeeded: [digest of what it asked, exit statuses]
    running    shell calls that have no result yet
    edit       the last explained edit: [keys of the messages just before it, the calls that it hid]
    summary    when a compaction appended its summary, if it has yet to remove the old messages
    whole      the file's header was seen, and no message has been forgotten
    keys       those of all the visible messages and perhaps of others, which spares a search for a new one
    used       for each id, the key of the first message that held a call with it

A call goes by its id. Where a gateway gives that id again, the later call goes by the id, its message and its place.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from sentinel.agents.base import Memory
from sentinel.agents.fields import derived_id
from sentinel.model.calls import Call, Outcome, Result, UnknownShape, Withdrawal

_REMEMBERED_MESSAGES = 20_000  # more than fit in a model's context, beyond which Gemini compacts
_APART = "\0"
_RECENT_MESSAGES = 16
# The user's slash commands and @-mentions run these, and such calls never were part of the model's history.
CLIENT_TOOLS = frozenset({"save_memory", "activate_skill", "read_many_files"})

_REWIND = "Gemini's rewind to before a prompt"
_COMPACTION = "Gemini's compaction of the oldest messages"
_DISCARD = "Gemini discarding calls that did not succeed"

Message = list[Any]


class History:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._ran: dict[str, list[Any]] = memory.setdefault("ran", {})
        self._keys: dict[str, int] = memory.setdefault("keys", {})
        self._used: dict[str, str] = memory.setdefault("used", {})
        self.messages: list[Message] = memory.setdefault("messages", [])

    def start(self, *, whole: bool) -> None:
        """Notes that a process opened the file. Calls that an earlier process left running will never end."""
        self._memory["running"] = []
        if whole and not self.messages:
            self._memory["whole"] = True

    def only_quotes(self, call: str) -> bool:
        """Whether a message quotes the call, while the call's own record is not visible and never succeeded."""
        if call in self._ran or (call in self._used and any(call in _ids(each[2]) for each in reversed(self.messages))):
            return False
        return any(call in message[3] for message in reversed(self.messages))

    def put(
        self, identity: str, calls: Sequence[tuple[Call, Result | None]], quoted: list[str], *, prompt: bool
    ) -> Iterator[Withdrawal | UnknownShape]:
        """Adds a message, or replaces the message that has the same id."""
        key = _key(identity)
        for call, _ in calls:
            self._used.setdefault(call.id, key)
        calls = [(replace(call, id=self.name_in(identity, call.id, call.position)), end) for call, end in calls]
        held = [call.id for call, _ in calls]
        fresh = any(call.command is not None and _succeeded(end) and call.id not in self._ran for call, end in calls)
        altered = [call.id for call, result in calls if self._note(call, result)]
        if old := self._find(key):
            dropped = [call for call in (*old[2], *old[3]) if call in self._ran and call not in (*held, *quoted)]
            old[1:] = [prompt, held, quoted]
            altered += self._hidden(dropped)
        else:
            self.messages.append([key, prompt, held, quoted])
            self._keys[key] = 1
            yield from self._forget()
        if altered:
            yield Withdrawal(_ids(altered), None)
        running = [] if prompt else [call for call in self._memory.get("running", ()) if call not in held]
        self._memory["running"] = running + [call.id for call, end in calls if call.command is not None and not end]
        keys, hidden = self._memory.get("edit", ((), ()))
        if key in keys and fresh:
            del self._memory["edit"]
            yield Withdrawal(_ids(hidden), None)  # a command ended that had begun before the edit

    def quote(self, identity: str, quoted: list[str]) -> list[str]:
        """Replaces a message's content. Returns the calls that this may have hidden."""
        message = self._find(_key(identity))
        if not message:
            return []
        old, message[3] = message[3], quoted
        return list(old)

    def name_in(self, identity: str, call: str, position: int = 0) -> str:
        key = _key(identity)
        return call if self._used.get(call, key) == key and not position else f"{call}{_APART}{key}{position}"

    def contradicts(self, call: str, statuses: tuple[int, ...]) -> bool:
        known = self._ran[call][1] if call in self._ran else []
        return bool(statuses and known) and list(statuses) != known

    def rewind(self, identity: str) -> Iterator[Withdrawal]:
        """Gemini's reader drops every message when it does not know the id."""
        before, message = list(self.messages), self._find(_key(identity))
        del self.messages[before.index(message) if message else 0 :]
        withdrawals = list(self.judge(before, sound=bool(message) or not self._memory.get("whole")))
        yield from withdrawals or [Withdrawal((), _REWIND)]

    def remove(self, identities: Iterable[str]) -> None:
        keys = set(map(_key, identities))
        self.messages[:] = [message for message in self.messages if message[0] not in keys]

    def judge(self, before: list[Message], unquoted: Sequence[str] = (), *, sound: bool = True) -> Iterator[Withdrawal]:
        """Decides whether an edit is explained, given the earlier messages and the calls cut from their content."""
        hidden = self._hidden([*_calls(before), *unquoted])
        summary = bool(self._memory.pop("summary", None))
        if not hidden:
            return
        ran = [call for call in hidden if call in self._ran]
        explanation = None
        if not ran:
            explanation = _DISCARD
        elif sound and not self._memory.get("running") and not set(ran).intersection(unquoted):
            explanation = self._shape(before, ran, summary)
        if explanation and ran:
            self._memory["edit"] = [[message[0] for message in before[-_RECENT_MESSAGES:]], ran]
        for call in ran:
            del self._ran[call]
        yield Withdrawal(_ids(hidden), explanation)

    def _shape(self, before: list[Message], lost: list[str], summary: bool) -> str | None:
        order = [call for call in dict.fromkeys(_calls(before)) if call in self._ran]
        # Of calls that share an id, a quotation does not say which it keeps.
        shared = set(_ids(call for call in order if _APART in call))
        unsure = shared.intersection(call for message in self.messages for call in message[3])
        order = [call for call in order if _id(call) not in unsure]
        if summary and order[: len(lost)] == lost:
            return _COMPACTION
        if order[-len(lost) :] != lost:
            return None
        first = next(number for number, message in enumerate(before) if lost[0] in _calls([message]))
        prompt = next((message for message in reversed(before[:first]) if message[1]), None)
        undone = not self._find(prompt[0]) if prompt else not self._memory.get("whole")
        return _REWIND if undone else None

    def _note(self, call: Call, result: Result | None) -> bool:
        """Says whether a call that had succeeded now reads differently."""
        asked = derived_id(call.tool, call.command)[:8]
        if known := self._ran.get(call.id):
            return (
                not (result and _succeeded(result)) or known[0] != asked or self.contradicts(call.id, result.statuses)
            )
        if result and _succeeded(result) and call.tool not in CLIENT_TOOLS:
            self._ran[call.id] = [asked, list(result.statuses)]
        return False

    def _hidden(self, calls: list[str]) -> list[str]:
        visible = set(_calls(self.messages)) if calls else set()
        quoted = {call for message in self.messages for call in message[3]} if calls else set()
        return [call for call in dict.fromkeys(calls) if call not in visible and _id(call) not in quoted]

    def _find(self, key: str) -> Message | None:
        searched = reversed(self.messages) if key in self._keys else ()
        return next((message for message in searched if message[0] == key), None)

    def _forget(self) -> Iterator[UnknownShape]:
        if len(self.messages) > _REMEMBERED_MESSAGES:
            oldest = self.messages[: _REMEMBERED_MESSAGES // 10]
            del self.messages[: len(oldest)]
            self._memory["whole"] = False
            for call in self._hidden(list(_calls(oldest))):
                self._ran.pop(call, None)
            yield UnknownShape(what=f"more than {_REMEMBERED_MESSAGES:,} messages that were never compacted")
        if len(self._keys) > 2 * _REMEMBERED_MESSAGES:
            kept = {message[0] for message in self.messages}
            for key in self._keys.keys() - kept:
                del self._keys[key]
            for call in [call for call, key in self._used.items() if key not in kept and call not in self._ran]:
                del self._used[call]


def _key(identity: str) -> str:
    return derived_id(identity)[:12]


def _id(name: str) -> str:
    return name.partition(_APART)[0]


def _ids(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(_id, names)))


def _calls(messages: Iterable[Message]) -> Iterator[str]:
    for message in messages:
        yield from message[2]
        yield from message[3]


def _succeeded(result: Result | None) -> bool:
    return result is not None and result.outcome is Outcome.RAN
