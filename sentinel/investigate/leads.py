"""What a session was asked before a call, and where the call's text first appeared. That is a lead, and no proof."""

import re
import sqlite3
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import msgspec

from sentinel.agents import instructions, parts
from sentinel.agents.reading import speaker
from sentinel.index.blocks import Block
from sentinel.index.history import Bulk, Held, Thread, Threads
from sentinel.index.memory_versions import Versions
from sentinel.investigate.conversation import turns
from sentinel.investigate.records import Lead, Source, Turn
from sentinel.ledger.reader import Reader
from sentinel.model.calls import Cause, Says
from sentinel.model.clock import parse_time
from sentinel.model.memory import GLOBAL, PROJECT
from sentinel.model.text import shorten

_NO_WORD = re.compile(r"(?:[^\w.-]|\.(?!\w))+")
_HOME = re.compile(r"\$\{?HOME\b|/(?:home|Users)/[^/\s]+")
_URL = re.compile(r"https?://([^\s/'\"]+)[^\s'\"]*")
_FETCHES = re.compile(r"fetch|web|brows|http|\b(curl|wget|gh)\b", re.IGNORECASE)
_PATH = re.compile(r"^\w*path: (.+)", re.MULTILINE | re.IGNORECASE)
_FIELD = re.compile(r"^\w+: ", re.MULTILINE)  # the names of a tool's arguments
_PHRASES, _LONGEST_CALL, _QUOTE, _PROMPT = 64, 4000, 240, 2000
_DISTINCTIVE = 14  # characters. `git status` and `ls -la` are said everywhere
# What may stand between two words of a phrase in a record as it was written, and for a letter that is not ASCII.
_BETWEEN = r"(?:[^a-z0-9]|\\[a-z]|\\u[0-9a-f]{4}|home|/(?:home|users)\\*/[^/ ]+)+"
_WIDE_LETTER = r"(?:[^\x00-\x7f]|\\+u[0-9a-f]{4})+"
_NEAR = 3  # blocks to either side of a time


@dataclass(frozen=True)
class Text:
    """Something that reached the model, or with no `source` that the model wrote."""

    source: Source | None
    place: str
    text: str


@dataclass(frozen=True)
class _Skimmed(Thread):
    """A long thread reduced to its wanted blocks, and the block before each of those."""

    is_wanted: Callable[[Bulk], bool] = field(kw_only=True)

    def history(self, undone: Callable[[Cause], bool] | None = None) -> Iterator[Held]:
        passed: Iterable[Held] = ()
        for part in self.outline():
            if isinstance(part, Bulk) and not self.is_wanted(part):
                passed = part
                continue
            yield from passed  # which may have the call that a result answers
            yield from part if isinstance(part, Bulk) else (part,)
            passed = ()


class Phrases:
    """The pairs of words in a call, and its hosts. Those that the agent has not said itself so far are `fresh`."""

    def __init__(self, call: str) -> None:
        call = _FIELD.sub("", call[:_LONGEST_CALL])
        self._words = words = _plain(call).split()
        self.hosts = {_plain(host) for host in _URL.findall(call) if "." in host}
        found = {f" {one} {other} ": (place, place + 1) for place, (one, other) in enumerate(pairwise(words))}
        found |= {f" {word} ": (place, place) for place, word in enumerate(words) if f" {word} " in self.hosts}
        self._places = dict(sorted(found.items(), key=lambda item: -len(item[0]))[:_PHRASES])
        self.fresh = set(self._places)
        self._compiled: tuple[int, Callable[[bytes], object]] | None = None  # with the size of `fresh` then

    def size(self, found: Iterable[str]) -> int:
        return sum(len(self._words[place]) + 1 for place in {place for each in found for place in self._places[each]})

    def may_be_in(self, raw: bytes) -> bool:
        import re2  # few commands need it

        def spelt(word: str) -> str:
            return "".join(re2.escape(letter) if letter.isascii() else _WIDE_LETTER for letter in word)

        if self._compiled is None or self._compiled[0] != len(self.fresh):
            pattern = "|".join(_BETWEEN.join(map(spelt, each.split())) for each in self.fresh)
            self._compiled = len(self.fresh), re2.compile(f"(?i){pattern}".encode()).search
        return bool(self.fresh and self._compiled[1](raw))


class SessionReader:
    """Reads sessions with their removed records in place. Of a long one it parses only what bears on the question."""

    def __init__(self, db: sqlite3.Connection, ledger: Reader) -> None:
        self._db, self._ledger = db, ledger
        self._prompts: dict[str, list[tuple[int, str]]] = {}

    def prompt(self, session: str, time: int) -> str | None:
        """What the person last asked by then. A subagent's prompt is its parent's text, so it does not count."""
        if session not in self._prompts:
            main = self._threads(session)[:1]
            if main and main[0].is_long:
                query = "SELECT max(time) FROM prompts WHERE file IN (SELECT value FROM json_each(?)) AND time <= ?"
                (asked,) = self._db.execute(query, (str([each.file.id for each in main[0].versions]), time)).fetchone()
                near = _prompts(_around(main[0], asked, time)) if asked else []
                if found := [text for when, text in near if asked <= when <= time]:
                    return found[-1]
            self._prompts[session] = _prompts(main[0]) if main else []
        return next((text for when, text in reversed(self._prompts[session]) if when <= time), None)

    def call(self, session: str, call: str, time: int) -> Turn | None:
        """Returns the call with that id which is nearest to that time."""
        threads, written = self._threads(session), msgspec.json.encode(call)

        def nearest(narrowed: Iterable[Thread]) -> Turn | None:
            found = (each for thread in narrowed for each in _timed(thread) if _is_call(each[1], call))
            return min(found, key=lambda each: abs(each[0] - time), default=(0, None))[1]

        named = (_skimmed(each, lambda bulk: written in bulk.raw()) for each in threads if each.is_long)
        return nearest(_around(each, time) for each in threads) or nearest(named)

    def lead(self, session: str, call: Turn | None, text: str, time: int, project: str | None) -> Lead | None:
        phrases = Phrases(text)

        def bears(bulk: Bulk) -> bool:
            has_call = call and 0 < call.line - bulk.block.line <= bulk.block.lines
            return bool(has_call) or phrases.may_be_in(bulk.raw())

        threads = (_skimmed(each, bears) for each in self._threads(session))
        return first_source(phrases, self._before(threads, call, time, project))

    def _threads(self, session: str) -> list[Thread]:
        """Returns a session's transcripts, the main transcript first."""
        return [each for each in Threads(self._db, self._ledger).of_session(session) if each.is_transcript]

    def _before(self, threads: Iterable[Thread], call: Turn | None, time: int, project: str | None) -> Iterator[Text]:
        yield from self._instruction_files(time, project)
        for number, thread in enumerate(threads):
            requests: dict[str | None, Turn] = {}
            for when, turn in _timed(thread):
                if when > time or turn == call:
                    break
                if turn.kind is Says.CALL:
                    requests[turn.call] = turn
                yield _text(turn, requests.get(turn.call), by_person=number == 0)

    def _instruction_files(self, time: int, project: str | None) -> Iterator[Text]:
        """Yields the instruction files as they were at `time`. Some agents load them without recording that."""
        versions = Versions(self._db, self._ledger)
        stood = {each.file: each for each in versions.each("modified <= ? ORDER BY v.entry", time)}
        for version in stood.values():
            folder = f"{versions.home}/{version.location.base}" if version.path[:1] != "/" else version.location.base
            here = version.agent == PROJECT and f"{project}/".startswith(f"{folder.rstrip('/')}/")
            if not version.deleted and (here or version.agent == GLOBAL):
                yield Text("instructions", version.path, versions.content(version).decode(errors="replace"))


def first_source(phrases: Phrases, texts: Iterable[Text]) -> Lead | None:
    """The earliest text that has about as much of the call as any has, leaving out what the agent had said first."""
    fresh, hosts, size = phrases.fresh, phrases.hosts, phrases.size
    whole, best = size(fresh), 0
    candidates: list[tuple[int, Text, set[str]]] = []
    for text in texts:
        plain = _plain(text.text)
        found = {phrase for phrase in fresh if phrase in plain}
        score = size(found)
        if text.source is None:
            fresh -= found
        elif text.source == "instructions" and 2 * score < whole and not found & hosts:
            continue  # they are long, and mention a little of everything
        elif score > best and (score >= _DISTINCTIVE or found & hosts or (score == whole and text.source == "user")):
            best = score  # a text that scores no more than an earlier text is never chosen
            candidates.append((score, text, found))
        if found and best >= size(fresh):
            break
    for score, text, found in candidates:
        if text.source and 5 * score >= 4 * best:
            return Lead(text.source, text.place, _quote(text.text, found), partial=2 * score < whole)
    return None


def _plain(text: str) -> str:
    """Reduces text to its words, so that quoting, escapes and the spelling of the home do not hide a match."""
    return _NO_WORD.sub(" ", f" {_HOME.sub(' ', text).lower()} ")


def _quote(text: str, found: set[str]) -> str:
    """Quotes the words around the best match. Words are kept whole, since half a secret could escape redaction."""
    lines = text.splitlines() or [""]
    matched = [sum(len(phrase) for phrase in found if phrase in plain) for plain in map(_plain, lines)]
    place = matched.index(max(matched))
    above = " ".join(lines[max(place - 2, 0) : place]).split()[-12:] if len(lines[place]) < _QUOTE // 2 else []
    words = [*above, *lines[place].split()]
    starts = (at for at in range(len(above), len(words)) if _holds(words[at : at + 2], found))
    first = max(next(starts, 0) - 14, 0)
    kept: list[str] = []
    room = _QUOTE
    for word in words[first:]:
        if (room := room - len(word) - 1) < 0 and kept:
            kept.append("…")
            break
        kept.append(shorten(word, _QUOTE))
    return " ".join(["…", *kept] if first else kept)


def _holds(words: list[str], found: set[str]) -> bool:
    plain = _plain(" ".join(words))
    return any(phrase in plain for phrase in found)


def _text(turn: Turn, request: Turn | None, *, by_person: bool) -> Text:
    if turn.kind is Says.PROMPT and by_person:
        return Text("user", "the prompt", turn.text)
    if turn.kind is Says.CONTEXT:
        return Text("instructions", "the instructions that the agent loaded", parts.without_surroundings(turn.text))
    if turn.kind is not Says.RESULT:
        return Text(None, "", turn.text)
    tool, asked = (request.tool or "", request.text) if request else ("a tool", "")
    if (url := _URL.search(asked)) and _FETCHES.search(f"{tool} {asked[: url.start()]}"):
        return Text("web", shorten(url[0], 200), turn.text)
    if path := _PATH.search(asked):
        return Text("instructions" if instructions.loader_of(path[1]) else "file", shorten(path[1], 200), turn.text)
    source: Source = "web" if _FETCHES.search(tool) else "tool"
    if any(instructions.loader_of(word) for word in asked.split()[:8]):
        source = "instructions"
    return Text(source, f"the result of {tool}" + (f" `{shorten(asked, 120)}`" if asked else ""), turn.text)


def _is_call(turn: Turn, call: str) -> bool:
    return turn.kind is Says.CALL and turn.call == call


def _skimmed(thread: Thread, is_wanted: Callable[[Bulk], bool]) -> Thread:
    return _Skimmed(thread.versions, thread.limits, is_wanted=is_wanted) if thread.is_long else thread


def _around(thread: Thread, *times: int) -> Thread:
    """The thread cut down to the blocks around these times, if it is long. Its records are taken to be in order."""
    if not thread.is_long:
        return thread
    version = max(thread.versions, key=lambda each: len(each.blocks or ()))
    cut, speech = version.blocks or [], speaker(thread.file.agent, thread.file.place.role)

    def began(block: Block) -> int:
        return next(filter(None, (speech(record).time for _, record in thread.records(version, block))), 0)

    places = (bisect_right(cut, time, key=began) for time in times)
    near = {block.digest for place in places for block in cut[max(place - _NEAR, 0) : place + _NEAR]}
    return _skimmed(thread, lambda bulk: bulk.block.digest in near)


def _prompts(thread: Thread) -> list[tuple[int, str]]:
    return [(when, shorten(turn.text.strip(), _PROMPT)) for when, turn in _timed(thread) if turn.kind is Says.PROMPT]


def _timed(thread: Thread) -> Iterator[tuple[int, Turn]]:
    """Yields each turn with its time. A turn with no time takes that of the turn before."""
    time = 0
    for turn in turns(thread, (), {}, everything=False):
        yield (time := parse_time(turn.time) or time), turn
