"""Starts the replica uploader when an upload is due. The sealing loop never waits for the uploader."""

import random
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from sentinel.config.replica import ReplicaSettings
from sentinel.config.store import Store
from sentinel.ledger.writer import Writer
from sentinel.replica import progress
from sentinel.replica.progress import Progress
from sentinel.replica.status import waiting_since
from sentinel.system.children import Child
from sentinel.system.safe_files import Stamp, stamp_of

_URGENT_SECONDS = 5
_FIRST_RETRY, _LONGEST_RETRY = 5, 900
_IDLE_SECONDS = 3600
_LOOK_SECONDS = 1
_STUCK_SECONDS = 1800  # with no progress at all
_FAREWELL_SECONDS = 10


class UploadSchedule:
    def __init__(
        self, store: Store, writer: Writer, settings: ReplicaSettings, uploader: Callable[[], Child] | Path
    ) -> None:
        """`uploader` starts the uploader, or is a file whose writing makes the service manager start it."""
        self._store, self._writer, self._settings, self._uploader = store, writer, settings, uploader
        self._process: Child | None = None
        self._started = self._looked = 0.0
        self._stamp: Stamp | None = None
        self._awaited = writer.size  # a checkpoint of this size is urgent
        self._failures, self._unanswered, self._jitter = 0, 0, 1.0
        self._first = True
        self._erasure, self._size = writer.reader.last_erasure(), writer.size
        self.wanted = settings.url is not None
        self.known = Progress()

    @property
    def pause(self) -> float | None:
        waiting = self._first or self._process or self._urgent or self._writer.size > self.known.settled
        if not (self.wanted and waiting):
            return None
        just_started = time.monotonic() - self._started < _URGENT_SECONDS
        soon = self._process or just_started or (self._urgent and not self.known.failures)
        return _LOOK_SECONDS if soon else max(min(self._settings.interval_seconds, _FIRST_RETRY), _LOOK_SECONDS)

    def hurry(self) -> None:
        """Makes the next upload urgent, so that a new finding or erasure reaches the replica soon."""
        self._awaited = self._writer.size

    @property
    def _urgent(self) -> bool:
        """Whether urgent entries are still unsent. An uploader that was already running may have missed them."""
        return self.known.entries < self._awaited

    def advance(self) -> None:
        now = time.monotonic()
        self._notice_erasure()
        if now - self._looked < _LOOK_SECONDS:
            return
        self._looked = now
        if self._process and (status := self._process.poll()) is not None:
            self._process, self._failures = None, self._failures + 1 if status else 0
        self._read_progress()
        if self._first and not self.wanted:
            self._first = False
            self._give_up()
        if self.wanted and not self._process and (self._first or self._is_due(now - self._started)):
            self._first, self._started, self._jitter = False, now, random.uniform(0.8, 1)
            self._unanswered += 1
            self._start()

    def close(self) -> None:
        """Uploads the last entries if the replica takes them at once. Otherwise the next start uploads them."""
        deadline = time.monotonic() + _FAREWELL_SECONDS
        self._read_progress()
        if self.wanted and not self.known.failures and not isinstance(self._uploader, Path) and self._await(deadline):
            self._start()
            self._await(deadline)

    def _notice_erasure(self) -> None:
        """Hurries the upload of an erasure, since a store rebuilt from the replica would have the text again."""
        if self.wanted and self._size != self._writer.size:
            self._size, before, self._erasure = self._writer.size, self._erasure, self._writer.reader.last_erasure()
            if self._erasure != before:
                self.hurry()

    def _give_up(self) -> None:
        """Forgets a replica that left the settings. Otherwise retention would spare its unsent entries for ever."""
        if self.known.url and isinstance(self._uploader, Path):
            self._start()
        elif self.known.url:
            with suppress(OSError):  # the next start tries again
                progress.give_up(self._store)

    def _await(self, deadline: float) -> bool:
        return not self._process or self._process.end(max(deadline - time.monotonic(), 0)) == 0

    def _read_progress(self) -> None:
        if (stamp := stamp_of(progress.path_for(self._store))) and stamp != self._stamp:
            self._stamp, self.known, self._unanswered = stamp, progress.load(self._store), 0
            if self._process:
                self._process.allow(_STUCK_SECONDS)

    def _is_due(self, waited: float) -> bool:
        interval, known = self._settings.interval_seconds, self.known
        if failures := max(self._failures, known.failures, self._unanswered):
            # The jitter keeps machines that lost their bucket together from all retrying together.
            return bool(waited >= min(_FIRST_RETRY * 2 ** min(failures - 1, 16), _LONGEST_RETRY) * self._jitter)
        if self._urgent:
            return waited >= min(_URGENT_SECONDS, interval)
        if waited < interval or self._writer.size <= known.settled:
            return False
        return waited >= _IDLE_SECONDS or waiting_since(self._writer.reader, known.settled) is not None

    def _start(self) -> None:
        try:
            if isinstance(self._uploader, Path):
                self._uploader.write_bytes(b"")
            else:
                self._process = self._uploader()
                self._process.allow(_STUCK_SECONDS)
        except OSError:
            self._failures += 1
