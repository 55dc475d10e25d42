"""Masks secrets, also where they stand bare and only another place in the store names them.

The store keeps the secrets that were found so far, and a page reads the little that was sealed since. If that is much,
another process reads it, and meanwhile every word that could be a secret is masked.
"""

import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from sentinel.api.requests import Query, Unread
from sentinel.config.store import Store
from sentinel.investigate.records import Match, Said
from sentinel.investigate.unread_text import LITTLE
from sentinel.model.errors import SentinelError
from sentinel.redaction.redactor import MARK, Redactor, WaryRedactor
from sentinel.system.children import LOWEST, Children

_Value = TypeVar("_Value")
_LINKED = ("id", "kind", "agent", "session", "sessions", "call", "calls", "path", "thread", "threads", "files")
_STRUCTURAL = ("date", "process", "parent", "project", "projects", "digest", "fix")
_RETRY_SECONDS = 10


class Masking:
    def __init__(self, read: Callable[[Query], Iterator[Any]], store: Store) -> None:
        self._read, self._store, self._lock = read, store, threading.Lock()
        self._redactor, self._wary = Redactor(_LINKED), WaryRedactor((*_LINKED, *_STRUCTURAL))
        self._reached: dict[str, int] = {}
        self._children, self._is_reading, self._is_closed = Children(), False, False
        self.readings = 0  # how many readings by another process have ended

    @property
    def is_full(self) -> bool:
        return self._redactor.is_full

    def warm_up(self) -> None:
        """Loads the secret scanner's rules and starts to learn, so that no page waits for either."""
        self.masked("token = ghp_" + "0aZ" * 12)
        with suppress(SentinelError):  # the pages say what is wrong
            self.learn()

    def learn(self) -> bool:
        """Learns the secrets of what is new in the store. Returns whether all of the store's are now known."""
        if self._is_reading or self.is_full:
            return False
        for row in self._read(Unread(None, dict(self._reached), LITTLE)):
            if row.left > LITTLE:
                self._read_elsewhere()
                return False
            self._take(row)
        return not self.is_full

    def masked(self, value: _Value, *, wary: bool = False) -> _Value:
        with self._lock:
            self._redactor.learn(value)
            value = self._redactor.all(value)
        return self._wary.all(value) if wary else value

    def masked_matches(self, matches: Sequence[Match], *, wary: bool) -> Iterator[Match]:
        """Masks each match together with the text around it, since the match may be a part of a secret."""
        with self._lock:
            self._redactor.learn([each.before + each.match + each.after for each in matches])
            masked = [tuple(self._redactor.pieces(each.before, each.match, each.after)) for each in matches]
        for each, pieces in zip(matches, masked, strict=True):
            before, match, after = self._wary.pieces(*pieces) if wary else pieces
            before = before.removesuffix(MARK) if match.startswith(MARK) else before
            after = after.removeprefix(MARK) if match.endswith(MARK) else after
            yield replace(each, before=before, match=match, after=after)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._children.close()

    def _take(self, row: Said) -> None:
        with self._lock:
            self._redactor.remember(row.secrets)
            self._redactor.learn(row.texts)
            self._reached |= row.reached

    def _read_elsewhere(self) -> None:
        with self._lock:
            if not self._is_reading:
                self._is_reading = True
                threading.Thread(target=self._await_reader, name="secrets", daemon=True).start()

    def _await_reader(self) -> None:
        try:
            with self._lock:
                if self._is_closed:
                    return
                job = (self._store, self._reached)
                child = self._children.start("sentinel.web.secret_reader", job=job, nice=LOWEST, stdout=subprocess.PIPE)
            assert child.stdout
            answer = child.stdout.read()
            child.end()
            self._take(msgspec.msgpack.decode(answer, type=Said))
        except (OSError, ValueError, msgspec.DecodeError):  # The page stays masked, and then asks again.
            time.sleep(_RETRY_SECONDS)
        finally:
            self._is_reading = False
            self.readings += 1
