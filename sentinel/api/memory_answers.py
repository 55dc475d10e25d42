"""Answers the requests that read memory: the queue, the approved entries, and the sealed versions."""

import sqlite3
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from sentinel.api.requests import Approved, EntryOffers, MemoryBytes, MemoryLog, MemoryQuery, Queue, Vaults
from sentinel.ledger.reader import Reader
from sentinel.memory.review import serving
from sentinel.memory.review.review_state import entry_item


def answer(query: MemoryQuery, ledger: Reader, index: Callable[[], sqlite3.Connection]) -> Iterator[Any]:
    match query:
        case Approved():
            return map(entry_item, serving.approved_in(ledger, query.folder))
        case EntryOffers():
            return serving.offers(ledger, query.folder, query.prompt, query.session)
    return _from_index(query, ledger, index)


def _from_index(query: MemoryQuery, ledger: Reader, index: Callable[[], sqlite3.Connection]) -> Iterator[Any]:
    from sentinel.memory.history.log import Log  # these bring in the parsers, for which a prompt should not wait
    from sentinel.memory.review.queue import ReviewQueue

    match query:
        case Queue():
            yield from ReviewQueue(index(), ledger).items(query.ids, query.everything)
        case MemoryLog(settings=True):
            yield from Log(index(), ledger).settings(query.path, query.session, query.limit)
        case MemoryLog():
            yield from Log(index(), ledger).versions(query.path, query.session, query.version, query.limit, query.diffs)
        case MemoryBytes():
            yield from Log(index(), ledger).content(query.version)
        case Vaults():
            log = Log(index(), ledger)
            paths = log.instruction_paths() if query.instructions else ()
            yield msgspec.structs.replace(log.places(), instructions=paths)
