"""What a session was asked before a call, and where the call's text first appeared. That is a lead, and no proof."""

import re
import sqlite3
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

from sentinel.agents import instructions, parts
from sentinel.index.history import Threads
from sentinel.index.memory_versions import Versions
from sentinel.investigate.conversation import turns
from sentinel.investigate.records import Lead, Source, Turn
from sentinel.ledger.reader import Reader
from sentinel.model.calls import Says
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


@dataclass(frozen=True)
class Text:
    """Something that reached the model, or with no `source` that the model wrote."""

    source: Source | None
    place: str
    text: str


class Sessions:
    """Reads sessions with their removed records in place, and remembers their prompts."""

    def __init__(self, db: sqlite3.Connection, ledger: Reader, unread: Collection[str] = ()) -> None:
        """The `unread` sessions are taken to say nothing."""
        self._db, self._ledger, self._unread = db, ledger, unread
        self._prompts: dict[str, list[tuple[int, str]]] = {}

    def prompt(self, session: str, time: int) -> str | None:
        """What the person last asked by then. A subagent's prompt is its parent's text, so it does not count."""
        if session not in self._prompts:
            said = (each for each in next(self._threads(session), ()) if each[1].kind is Says.PROMPT)
            self._prompts[session] = [(when, shorten(turn.text.strip(), _PROMPT)) for when, turn in said]
        return next((text for when, text in reversed(self._prompts[session]) if when <= time), None)

    def call(self, session: str, call: str, time: int) -> Turn | None:
        """Of the calls with that id, the nearest to that time."""
        found = (each for thread in self._threads(session) for each in thread if _is_call(each[1], call))
        return min(found, key=lambda each: abs(each[0] - time), default=(0, None))[1]

    def lead(self, session: str, call: Turn | None, text: str, time: int, project: str | None) -> Lead | None:
        return first_source(text, self._before(session, call, time, project))

    def _threads(self, session: str) -> Iterator[Iterator[tuple[int, Turn]]]:
        """The main transcript first."""
        for thread in Threads(self._db, self._ledger).of_session(session):
            if thread.is_transcript and session not in self._unread:
                yield _timed(turns(thread, (), {}, everything=False))

    def _before(self, session: str, call: Turn | None, time: int, project: str | None) -> Iterator[Text]:
        yield from self._instruction_files(time, project)
        for number, thread in enumerate(self._threads(session)):
            requests: dict[str | None, Turn] = {}
            for when, turn in thread:
                if when > time or turn == call:
                    break
                if turn.kind is Says.CALL:
                    requests[turn.call] = turn
                yield _text(turn, requests.get(turn.call), by_person=number == 0)

    def _instruction_files(self, time: int, project: str | None) -> Iterator[Text]:
        """As they stood then. Some agents load them without saying so in the transcript."""
        versions = Versions(self._db, self._ledger)
        stood = {each.file: each for each in versions.each("modified <= ? ORDER BY v.entry", time)}
        for version in stood.values():
            folder = f"{versions.home}/{version.location.base}" if version.path[:1] != "/" else version.location.base
            here = version.agent == PROJECT and f"{project}/".startswith(f"{folder.rstrip('/')}/")
            if not version.deleted and (here or version.agent == GLOBAL):
                yield Text("instructions", version.path, versions.content(version).decode(errors="replace"))


def first_source(call: str, texts: Iterable[Text]) -> Lead | None:
    """The earliest text that has about as much of the call as any has, leaving out what the agent had said first."""
    call = _FIELD.sub("", call[:_LONGEST_CALL])
    words = _plain(call).split()
    pairs = {f" {one} {other} ": (place, place + 1) for place, (one, other) in enumerate(pairwise(words))}
    hosts = {_plain(host) for host in _URL.findall(call) if "." in host}
    phrases = pairs | {f" {word} ": (place, place) for place, word in enumerate(words) if f" {word} " in hosts}
    phrases = dict(sorted(phrases.items(), key=lambda item: -len(item[0]))[:_PHRASES])

    def size(found: Iterable[str]) -> int:
        return sum(len(words[place]) + 1 for place in {place for each in found for place in phrases[each]})

    whole, fresh = size(phrases), set(phrases)
    candidates: list[tuple[int, Text, set[str]]] = []
    for text in texts:
        plain = _plain(text.text)
        found = {phrase for phrase in fresh if phrase in plain}
        score = size(found)
        if text.source is None:
            fresh -= found
        elif text.source == "instructions" and 2 * score < whole and not found & hosts:
            continue  # they are long, and mention a little of everything
        elif score >= _DISTINCTIVE or found & hosts or (found and score == whole and text.source == "user"):
            candidates.append((score, text, found))
    best = max((score for score, _, _ in candidates), default=0)
    for score, text, found in candidates:
        if text.source and 5 * score >= 4 * best:
            return Lead(text.source, text.place, _quote(text.text, found), partial=2 * score < whole)
    return None


def _plain(text: str) -> str:
    """Only its words, so that quoting, escapes and the spelling of the home do not hide a match."""
    return _NO_WORD.sub(" ", f" {_HOME.sub(' ', text).lower()} ")


def _quote(text: str, found: set[str]) -> str:
    """The words around the best line's match. None is cut in two, which could defeat redaction."""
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


def _timed(found: Iterable[Turn]) -> Iterator[tuple[int, Turn]]:
    """A turn with no time has that of the one before."""
    time = 0
    for turn in found:
        yield (time := parse_time(turn.time) or time), turn
