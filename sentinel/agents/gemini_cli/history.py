"""Replays the edits that Gemini makes by appending, to tell which calls its own reader no longer shows.

Gemini rewinds, compacts and discards in this way, and a shell can append the same records. So an edit is explained
only if it has the shape of one of those, and did not arrive while a shell call of this session was running.

The state lives in `Memory`:
    messages   the visible ones, in order
    ran        for each visible call that succeeded: [digest of what it asked, exit statuses]
    running    shell calls that have no result yet
    edit       the last explained edit: [keys of the messages just before it, the calls that it hid]
    summary    when a compaction appended its summary, if it has yet to remove the old messages
    whole      the file's header was seen, and no message has been forgotten
    keys       those of all the visible messages and perhaps of others. When they are many, `used` is cleared out
    used       for each id, the key of the first message that held a call with it

A call goes by its id. Where a gateway gives that id again, the later call goes by the id, its message and its place.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from msgspec.structs import replace

from sentinel.agents.base import Memory
from sentinel.agents.fields import derived_id
from sentinel.agents.gemini_cli.visible import APART, Cut, Visible, calls_in, id_of
from sentinel.model.calls import Call, Outcome, Result, UnknownShape, Withdrawal

_REMEMBERED_MESSAGES = 20_000  # more than fit in a model's context, beyond which Gemini compacts
# The user's slash commands and @-mentions run these, and such calls never were part of the model's history.
CLIENT_TOOLS = frozenset({"save_memory", "activate_skill", "read_many_files"})

_REWIND = "Gemini's rewind to before a prompt"
_COMPACTION = "Gemini's compaction of the oldest messages"
_DISCARD = "Gemini discarding calls that did not succeed"


class History:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._ran: dict[str, list[Any]] = memory.setdefault("ran", {})
        self._keys: dict[str, int] = memory.setdefault("keys", {})
        self._used: dict[str, str] = memory.setdefault("used", {})
        if not isinstance(memory.get("messages"), Visible):
            memory["messages"] = Visible(memory.get("messages", ()))
        self._messages: Visible = memory["messages"]

    def start(self, *, whole: bool) -> None:
        """Notes that a process opened the file. Calls that an earlier process left running will never end."""
        self._memory["running"] = {}
        if whole and not self._messages:
            self._memory["whole"] = True

    def only_quotes(self, call: str) -> bool:
        """Whether a message quotes the call, while the call's own record is not visible and never succeeded."""
        is_held = call in self._used and call in self._messages.held
        return call in self._messages.quoted and call not in self._ran and not is_held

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
        if old := self._messages.find(key):
            ran = [call for call in calls_in(old) if call in self._ran]
            self._messages.change(old, held, quoted, prompt=prompt)
            altered += self._hidden(ran)
        else:
            self._messages.add([key, prompt, held, quoted])
            self._keys[key] = 1
            yield from self._forget()
        if altered:
            yield Withdrawal(_ids(altered), None)
        running = self._memory["running"] = {} if prompt else self._memory.get("running", {})
        for name in held:
            running.pop(name, None)
        running |= {call.id: 1 for call, end in calls if call.command is not None and not end}
        keys, hidden = self._memory.get("edit", ((), ()))
        if key in keys and fresh:
            del self._memory["edit"]
            yield Withdrawal(_ids(hidden), None)  # a command ended that had begun before the edit

    def quote(self, identity: str, quoted: list[str]) -> list[str]:
        """Replaces a message's content. Returns the calls that this may have hidden."""
        message = self._messages.find(_key(identity))
        if not message:
            return []
        old: list[str] = message[3]
        self._messages.change(message, message[2], quoted, prompt=message[1])
        return old

    def name_in(self, identity: str, call: str, position: int = 0) -> str:
        key = _key(identity)
        return call if self._used.get(call, key) == key and not position else f"{call}{APART}{key}{position}"

    def contradicts(self, call: str, statuses: tuple[int, ...]) -> bool:
        known = self._ran[call][1] if call in self._ran else []
        return bool(statuses and known) and list(statuses) != known

    def rewind(self, identity: str) -> Iterator[Withdrawal]:
        """Gemini's reader drops every message when it does not know the id."""
        is_known = bool(self._messages.find(key := _key(identity)))
        cut = self._messages.cut(range(self._messages.place(key) if is_known else 0, len(self._messages)))
        withdrawals = list(self.judge(cut, sound=is_known or not self._memory.get("whole")))
        yield from withdrawals or [Withdrawal((), _REWIND)]

    def remove(self, identities: Iterable[str]) -> Cut:
        messages = self._messages
        return messages.cut({messages.place(key) for key in map(_key, identities) if messages.find(key)})

    def remove_all(self) -> Cut:
        """The messages that are put afterwards are no part of the cut's `rest`."""
        old = self._messages
        self._messages = self._memory["messages"] = Visible()
        return old.cut(range(len(old)))

    def judge(self, cut: Cut, unquoted: Sequence[str] = (), *, sound: bool = True) -> Iterator[Withdrawal]:
        """Decides whether an edit is explained, given what it removed and the calls cut from messages' content."""
        hidden = self._hidden([*_calls(cut), *unquoted])
        summary = bool(self._memory.pop("summary", None))
        if not hidden:
            return
        ran = [call for call in hidden if call in self._ran]
        explanation = None
        if not ran:
            explanation = _DISCARD
        elif sound and not self._memory.get("running") and not set(ran).intersection(unquoted):
            explanation = self._shape(cut, ran, summary)
        if explanation and ran:
            self._memory["edit"] = [cut.recent, ran]
        for call in ran:
            del self._ran[call]
        yield Withdrawal(_ids(hidden), explanation)

    def _shape(self, cut: Cut, lost: list[str], summary: bool) -> str | None:
        order = self._order(cut)
        if summary and order[: len(lost)] == lost:
            return _COMPACTION
        if order[-len(lost) :] != lost:
            return None
        first = next(number for number, message in cut.removed if lost[0] in calls_in(message))
        prompts = {number: each for number, each in (*cut.rest.prompt_before(first), *cut.removed) if each[1]}
        last = max((number for number in prompts if number < first), default=None)
        undone = not self._messages.find(prompts[last][0]) if last else not self._memory.get("whole")
        return _REWIND if undone else None

    def _order(self, cut: Cut) -> list[str]:
        """Returns calls that ran, in their order before the edit: the removed ones, and the two outermost others."""
        shared = set(_ids(call for call in _calls(cut) if APART in call and call in self._ran))

        def is_sure(call: str) -> bool:
            """Of calls that share an id, a quotation does not say which it keeps."""
            alike = (each for each in cut.rest.held.get(id_of(call), ()) if APART in each and each in self._ran)
            return id_of(call) not in self._messages.quoted or not (id_of(call) in shared or any(alike))

        firsts: dict[str, int] = {}
        for number, message in cut.removed:
            for call in calls_in(message):
                if call in self._ran and is_sure(call) and not cut.rest.shows_before(call, number):
                    firsts.setdefault(call, number)
        for backwards in (False, True):
            others = cut.rest.firsts(self._ran, backwards=backwards)
            firsts |= islice(((call, number) for number, call in others if call not in firsts and is_sure(call)), 1)
        return sorted(firsts, key=firsts.__getitem__)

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
        return [call for call in dict.fromkeys(calls) if not self._messages.shows(call)]

    def _forget(self) -> Iterator[UnknownShape]:
        if len(self._messages) > _REMEMBERED_MESSAGES:
            oldest = self._messages.cut(range(_REMEMBERED_MESSAGES // 10))
            self._memory["whole"] = False
            for call in self._hidden(list(_calls(oldest))):
                self._ran.pop(call, None)
            yield UnknownShape(what=f"more than {_REMEMBERED_MESSAGES:,} messages that were never compacted")
        if len(self._keys) > 2 * _REMEMBERED_MESSAGES:
            kept = {message[0] for message in self._messages}
            for key in self._keys.keys() - kept:
                del self._keys[key]
            for call in [call for call, key in self._used.items() if key not in kept and call not in self._ran]:
                del self._used[call]


def _key(identity: str) -> str:
    return derived_id(identity)[:12]


def _ids(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(id_of, names)))


def _calls(cut: Cut) -> Iterator[str]:
    return (call for _, message in cut.removed for call in calls_in(message))


def _succeeded(result: Result | None) -> bool:
    return result is not None and result.outcome is Outcome.RAN
