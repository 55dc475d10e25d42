"""Answers the requests that read memory: the queue, the approved entries, and the sealed versions."""

import sqlite3
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from sentinel.api.requests import Approved, MemoryBytes, MemoryLog, MemoryQuery, Queue, Vaults
from sentinel.ledger.reader import Reader
from sentinel.memory.history.log import Log
from sentinel.memory.review.queue import ReviewQueue, approved_items


def answer(query: MemoryQuery, ledger: Reader, index: Callable[[], sqlite3.Connection]) -> Iterator[Any]:
    match query:
        case Approved():
            yield from approved_items(ledger)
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
