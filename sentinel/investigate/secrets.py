"""The credentials that the record holds, and who saw them. The record is read twice.

The first reading finds them. The second finds where else each stands, since most are named once and then used bare.
"""

import shlex
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass, field
from hashlib import sha256
from typing import NamedTuple

from sentinel.agents.base import Role
from sentinel.agents.reading import objects_in, speaker
from sentinel.index.history import Thread, Threads
from sentinel.index.processes import decode_batch
from sentinel.index.sessions import Scope
from sentinel.ledger.reader import Reader
from sentinel.model.calls import Says
from sentinel.model.clock import rfc3339
from sentinel.model.entries import Kind
from sentinel.model.errors import SentinelError
from sentinel.model.host import Exec
from sentinel.model.views import SecretView, Selection
from sentinel.redaction.naming import Credential, credentials_in
from sentinel.redaction.redactor import any_of

MOST = 10_000
_OPAQUE = frozenset({"signature", "thinkingSignature", "thoughtSignature", "encrypted_content", "base64", "timestamp"})
_SHORTEST_TEXT = 12
_REMEMBERED = 1_000_000


class _Text(NamedTuple):
    text: str
    place: str  # a position in the record that no other text has
    time: int
    shown: bool = False
    agent: str | None = None
    session: str | None = None
    path: str | None = None
    is_command: bool = False


@dataclass
class _Sightings:
    credential: Credential
    id: str
    times: list[int] = field(default_factory=list)
    sessions: dict[str | None, None] = field(default_factory=dict)
    paths: dict[str | None, None] = field(default_factory=dict)
    shown: bool = False
    named_in: set[int] = field(default_factory=set)  # hashes of texts, if it is a word that also has honest uses


def secrets(db: sqlite3.Connection, ledger: Reader, selection: Selection, wanted: str | None) -> Iterator[SecretView]:
    """Lists credentials: those that a model saw first, then latest first. Only `wanted` comes with its value."""
    scope, found = Scope(db, selection), _discovered(db, ledger)
    by_line = {max(value.split("\n"), key=len).encode(): each for value, each in found.items()}
    pattern = any_of(by_line) if by_line else None
    for text in _texts(db, ledger) if pattern else ():
        if pattern and scope.has(text.agent, text.session) and selection.covers(text.time):
            for each in (by_line[match.group()] for match in pattern.finditer(text.text.encode(errors="replace"))):
                if each.named_in and hash(text.text) not in each.named_in:
                    continue
                each.times = [min([text.time, *each.times]), max([text.time, *each.times])]
                each.sessions[text.session] = each.paths[text.path] = None
                each.shown |= text.shown
    seen = (each for each in found.values() if each.times and wanted in (None, each.id))
    for each in sorted(seen, key=lambda each: (not each.shown, -each.times[1])):
        yield SecretView(
            id=each.id,
            kind=each.credential.kind,
            masked=each.credential.masked,
            sessions=tuple(filter(None, each.sessions)),
            paths=tuple(filter(None, each.paths)),
            first=rfc3339(each.times[0]),
            last=rfc3339(each.times[1]),
            shown_to_model=each.shown,
            erase=f"sentinel erase --secret-id {each.id}",
            value=each.credential.value if wanted else None,
        )


def _discovered(db: sqlite3.Connection, ledger: Reader) -> dict[str, _Sightings]:
    """Finds each credential. Its id hashes where it first appears, since a hash of a weak secret could be cracked."""
    found: dict[str, _Sightings] = {}
    read: set[int] = set()
    for text in _texts(db, ledger):
        if hash(text.text) in read:
            continue
        if len(read) >= _REMEMBERED:
            read.clear()
        read.add(hash(text.text))
        for credential in credentials_in(text.text, is_command=text.is_command):
            if credential.value not in found:
                place = f"{text.place} {text.text.find(credential.value[:24])} {credential.kind}"
                found[credential.value] = _Sightings(credential, sha256(place.encode()).hexdigest()[:10])
            if not any(map(str.isdigit, credential.value)) and len(credential.value) < _SHORTEST_TEXT:
                found[credential.value].named_in.add(hash(text.text))
        if len(found) > MOST:
            raise SentinelError(f"The record holds more than {MOST:,} credentials, which is the limit of this list.")
    return found


def _texts(db: sqlite3.Connection, ledger: Reader) -> Iterator[_Text]:
    threads, done = Threads(db, ledger), set[int]()
    for (number,) in db.execute("SELECT id FROM files ORDER BY id").fetchall():
        if number not in done:
            thread = threads.of_file(number)
            done.update(version.file.id for version in thread.versions)
            yield from _of_thread(thread)
    for entry in ledger.of_kind(Kind.HOST):
        for position, event in enumerate(decode_batch(entry.body).events if entry.body else ()):
            if isinstance(event, Exec):
                yield _Text(shlex.join(event.argv), f"{entry.number} {position}", event.time, is_command=True)


def _of_thread(thread: Thread) -> Iterator[_Text]:
    file = thread.file
    speech, time = speaker(file.agent, file.place.role), file.active or file.grown
    owner = (file.history.location.agent, file.session, file.path)
    is_conversation, lines = file.place.role in (Role.TRANSCRIPT, Role.HISTORY), []
    others: set[int] = set()  # records repeat most of what is not said
    for held in thread.history():
        if not isinstance(held.record, bytes):
            continue
        spoken = speech(held.record)
        if not is_conversation:  # a key's lines belong together
            lines += [part.text for part in spoken.parts]
            continue
        place = f"{held.version.file.id} {held.version.generation} {held.line}"
        for number, part in enumerate(spoken.parts):
            time = part.time or spoken.time or time
            is_command = bool(part.says is Says.CALL and part.telling and part.telling.command)
            yield _Text(part.text, f"{place} {number}", time, part.says is not Says.RECORD, *owner, is_command)
        for number, text in enumerate(_strings(objects_in(held.record))):
            if len(text) >= _SHORTEST_TEXT and hash(text) not in others:
                others.add(hash(text))
                yield _Text(text, f"{place} other {number}", spoken.time or time, False, *owner)
    if lines:
        yield _Text("\n".join(lines), str(thread.versions[0].file.id), time, False, *owner)


def _strings(value: object) -> Iterator[str]:
    """Yields a record's strings, except ids, images and thought signatures, which look random but are no secrets."""
    waiting = [value]
    while waiting:
        if isinstance(item := waiting.pop(), str):
            yield item
        elif isinstance(item, list):
            waiting += item
        elif isinstance(item, dict) and item.get("type") != "base64":
            waiting += (each for key, each in item.items() if key not in _OPAQUE and not key.lower().endswith("id"))
