"""The messages that Gemini's reader shows, with tables that spare an edit a pass over all of them."""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple, TypeVar

APART = "\0"  # in a call's name, between its id and what tells it from other calls with that id

Message = list[Any]  # [key, is a prompt, names of the calls that it holds, ids of the calls that it quotes]
_Item = TypeVar("_Item", int, tuple[int, str])


class Cut(NamedTuple):
    """What an edit took out."""

    removed: list[tuple[int, Message]]  # in order, each with its number
    recent: list[str]  # the keys of the last messages before the edit
    rest: "Visible"


class Visible(list[Message]):
    """It is saved as a plain list, from which the tables are made again. Change it only through these methods."""

    RECENT = 16

    def __init__(self, messages: Iterable[Message] = ()) -> None:
        self.quoted = Counter[str]()
        self.held: dict[str, Counter[str]] = {}  # the names that go with each id
        self._numbers: list[int] = []  # one for each message, rising
        self._by_key: dict[str, int] = {}
        self._prompts: list[int] = []
        self._shown: dict[str, list[int]] = {}  # for each call, the messages that hold or quote it
        self._firsts: list[tuple[int, str]] = []  # each call's first message, among pairs that no longer hold
        self._added = 0
        for message in messages:
            self.add(message)

    def add(self, message: Message) -> None:
        self._added += 1
        self.append(message)
        self._numbers.append(self._added)
        self._by_key[message[0]] = self._added
        self._enter(self._added, message)

    def find(self, key: str) -> Message | None:
        return self[self.place(key)] if key in self._by_key else None

    def place(self, key: str) -> int:
        return bisect_left(self._numbers, self._by_key[key])

    def change(self, message: Message, held: list[str], quoted: list[str], *, prompt: bool) -> None:
        self._leave(number := self._by_key[message[0]], message)
        message[1:] = [prompt, held, quoted]
        self._enter(number, message)

    def cut(self, places: Iterable[int]) -> Cut:
        cut = Cut([], [message[0] for message in self[-self.RECENT :]], self)
        for place in sorted(places, reverse=True):
            number, message = self._numbers.pop(place), self.pop(place)
            del self._by_key[message[0]]
            self._leave(number, message)
            cut.removed.append((number, message))
        cut.removed.reverse()
        return cut

    def shows(self, call: str) -> bool:
        return call in self._shown or id_of(call) in self.quoted

    def shows_before(self, call: str, number: int) -> bool:
        return call in self._shown and self._shown[call][0] < number

    def prompt_before(self, number: int) -> list[tuple[int, Message]]:
        """Returns the last one with its number, if there is any."""
        place = bisect_left(self._prompts, number)
        return [(each, self[bisect_left(self._numbers, each)]) for each in self._prompts[max(place - 1, 0) : place]]

    def firsts(self, among: Container[str], *, backwards: bool) -> Iterator[tuple[int, str]]:
        """Yields those calls with their first messages' numbers. A call may join `among` only as it is entered."""
        passed = 0
        while passed < len(self._firsts):
            number, call = self._firsts[place := ~passed if backwards else passed]
            if call in among and call in self._shown and self._shown[call][0] == number:
                passed += 1
                yield number, call
            else:
                del self._firsts[place]

    def _enter(self, number: int, message: Message) -> None:
        if message[1]:
            insort(self._prompts, number)
        for call in message[2]:
            self.held.setdefault(id_of(call), Counter())[call] += 1
        for call in message[3]:
            self.quoted[call] += 1
        for call in calls_in(message):
            insort(self._shown.setdefault(call, []), number)
            self._note_first(call)

    def _leave(self, number: int, message: Message) -> None:
        if message[1]:
            del self._prompts[bisect_left(self._prompts, number)]
        for call in message[2]:
            _count_down(self.held[id_of(call)], call)
            if not self.held[id_of(call)]:
                del self.held[id_of(call)]
        for call in message[3]:
            _count_down(self.quoted, call)
        for call in calls_in(message):
            _discard(self._shown[call], number)
            _discard(self._firsts, (number, call))
            if self._shown[call]:
                self._note_first(call)
            else:
                del self._shown[call]

    def _note_first(self, call: str) -> None:
        _discard(self._firsts, first := (self._shown[call][0], call))
        insort(self._firsts, first)


def id_of(name: str) -> str:
    return name.partition(APART)[0]


def calls_in(message: Message) -> Iterator[str]:
    return chain(message[2], message[3])


def _count_down(counts: Counter[str], call: str) -> None:
    counts[call] -= 1
    if not counts[call]:
        del counts[call]


def _discard(ordered: list[_Item], item: _Item) -> None:
    place = bisect_left(ordered, item)
    if ordered[place : place + 1] == [item]:
        del ordered[place]
