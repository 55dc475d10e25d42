"""Masks secrets, also where they stand bare and only another part of their session names them.

That takes reading the sessions whole, once. Where much is left to read, a thread does it between pages, and meanwhile
every word that could be a secret is masked.
"""

import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any, TypeVar

from msgspec.structs import replace

from sentinel.api.requests import Query, Sessions, Unread
from sentinel.investigate.records import Match
from sentinel.model.errors import SentinelError
from sentinel.redaction.redactor import MARK, Redactor, WaryRedactor

_Value = TypeVar("_Value")
_Sessions = tuple[str, ...] | None  # None stands for the latest files of all sessions
_LINKED = ("id", "kind", "agent", "session", "sessions", "call", "calls", "path", "thread", "threads", "files")
_STRUCTURAL = ("date", "process", "parent", "project", "projects", "digest", "fix")
_AT_ONCE, _STEP = 2 << 20, 4 << 20  # bytes that a page waits for, and that the thread asks for at a time
_QUEUED, _OLDER_AT_ONCE = 8, 200
_PAUSE_SECONDS, _LONGEST_PAUSE = 0.02, 2
_SPARE_SECONDS = 1  # since the last page, before older sessions are read


class Masking:
    def __init__(self, read: Callable[[Query], Iterator[Any]]) -> None:
        self._read, self._lock = read, threading.Lock()
        self._redactor, self._wary = Redactor(_LINKED), WaryRedactor((*_LINKED, *_STRUCTURAL))
        self._reached: dict[str, int] = {}
        self._queue: dict[_Sessions, None] = {}  # the most urgent last
        self._is_reading, self._pages, self._drawn = False, 0, time.monotonic()
        self.readings = 0  # how many background readings that a page waited for have ended

    def warm_up(self) -> None:
        """Loads the secret scanner's rules now, so that no page waits for them, and queues the latest files."""
        self.masked("token = ghp_" + "0aZ" * 12)
        self._read_later(None)

    def read_all(self) -> None:
        """Warms up, and then reads every session for secrets, the latest first, whenever no page needs the time.

        It takes at most half of a core, and stops before old secrets crowd out those of the sessions that are shown.
        """
        self.warm_up()
        self._await_spare_time()
        with suppress(SentinelError):  # the pages say what is wrong
            found = sorted(self._read(Sessions()), key=lambda each: each.last_active or "", reverse=True)
            ids = tuple(dict.fromkeys(each.id for each in found))
            for start in range(0, len(ids), _OLDER_AT_ONCE):
                reached: dict[str, int] = {}  # kept apart, since each request carries all of it
                is_done = False
                while not is_done and not self._redactor.is_half_full:
                    self._await_spare_time()
                    began = time.monotonic()
                    is_done = self._step(ids[start : start + _OLDER_AT_ONCE], reached)
                    time.sleep(time.monotonic() - began)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Holds the reading thread back while a page is drawn."""
        with self._lock:
            self._pages += 1
        try:
            yield
        finally:
            with self._lock:
                self._pages, self._drawn = self._pages - 1, time.monotonic()

    def learn(self, sessions: Iterable[str | None], *, wait_for_all: bool = False) -> bool:
        """Reads these sessions for secrets, and returns whether they are now read whole.

        Unless it is to `wait_for_all`, it also reads the latest files, and leaves long readings to the thread.
        """
        if not wait_for_all and not self._read_now(None, _AT_ONCE // 4):
            self._read_later(None)
        wanted = tuple(dict.fromkeys(filter(None, sessions)))
        if not wanted or self._read_now(wanted, None if wait_for_all else _AT_ONCE):
            return not self._redactor.is_full
        self._read_later(wanted)
        return False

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

    def _await_spare_time(self) -> None:
        """The browser is still drawing just after a page, and the reader may be about to ask for the next."""
        while self._is_reading or self._pages or time.monotonic() - self._drawn < _SPARE_SECONDS:
            time.sleep(_PAUSE_SECONDS)

    def _read_now(self, sessions: _Sessions, most: int | None) -> bool:
        with closing(self._unread(sessions, most, self._reached)) as rows:
            if most is not None and next(rows) > most:
                return False
            sum(rows)
            return True

    def _unread(self, sessions: _Sessions, most: int | None, reached: dict[str, int]) -> Generator[int, None, None]:
        """Learns from one row at each step. The first gives the number of bytes that were left."""
        for row in self._read(Unread(sessions, dict(reached), most)):
            with self._lock:
                self._redactor.learn(row.texts)
                reached |= {key: max(place, reached.get(key, 0)) for key, place in row.reached.items()}
            yield row.left

    def _read_later(self, sessions: _Sessions) -> None:
        with self._lock:
            self._queue.pop(sessions, None)
            self._queue = {None: None} | self._queue if sessions is None else self._queue | {sessions: None}
            if len(self._queue) > _QUEUED:  # its page, if it is still open, is drawn again and asks again
                del self._queue[next(iter(self._queue))]
            if not self._is_reading:
                self._is_reading = True
                threading.Thread(target=self._work, name="secrets", daemon=True).start()

    def _work(self) -> None:
        while True:
            with self._lock:
                if not self._queue:
                    self._is_reading = False
                    return
                sessions = next(reversed(self._queue))
            if self._step(sessions, self._reached):
                with self._lock:
                    self._queue.pop(sessions, None)
                    self.readings += sessions is not None

    def _step(self, sessions: _Sessions, reached: dict[str, int]) -> bool:
        """Reads the next part of these sessions. Returns whether that was the last."""
        left = 0
        try:
            for count in self._unread(sessions, _STEP, reached):
                left, deadline = left + count, time.monotonic() + _LONGEST_PAUSE
                while self._pages and time.monotonic() < deadline:
                    time.sleep(_PAUSE_SECONDS)
        except Exception:  # The page stays masked. It is drawn again, and says what is wrong or asks again.
            time.sleep(_LONGEST_PAUSE)
            return True
        return left <= _STEP
