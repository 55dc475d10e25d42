"""Looks at the watched user's processes: for cleaners at the daemon's pace, and for bystanders at each loss.

Both happen on threads, so that sealing does not wait.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count

from sentinel.agents import transcript_paths
from sentinel.agents.registry import agent_named
from sentinel.daemon.cleaner_scan import CleanerScan
from sentinel.daemon.pace import Pace
from sentinel.daemon.sources import Source
from sentinel.host.processes import Processes
from sentinel.model.entries import Draft, Kind, draft
from sentinel.model.runs import Base
from sentinel.model.views import Remark

_SECOND_LOOK = 0.7  # by then a loop that had only just started can be told from its short-lived forks
_QUICK_LOOKS = 4
_LATER_LOOKS = 3.0  # seconds between looks while losses go on, since each look slows sealing when it is busiest


class ProcessSource(Source):
    def __init__(
        self,
        processes: Processes,
        cleaners: CleanerScan,
        bases: Callable[[], Sequence[Base]],
        wake: Callable[[], None],
        pace: Pace,
    ) -> None:
        self._processes, self._cleaners, self._bases, self._wake = processes, cleaners, bases, wake
        self._pace = pace
        self._called = threading.Event()
        self._lock = threading.Lock()
        self._looking = self._owes_a_look = False
        self._scanner: threading.Thread | None = None
        self._drafts: deque[Draft] = deque()

    @property
    def idle(self) -> bool:
        return not (self._looking or self._drafts)

    @property
    def lacks_bystanders(self) -> bool:
        return self._owes_a_look or bool(self._drafts)

    @property
    def notes(self) -> Sequence[Remark]:
        return [Remark(text) for text in self._cleaners.schedules.notes]

    def files_changed(self) -> None:
        self._pace.note_activity()

    def look_for_bystanders(self) -> None:
        with self._lock:
            self._called.set()
            if not self._looking:
                with suppress(RuntimeError):  # no thread to be had: the loss is sealed without its bystanders
                    threading.Thread(target=self._look, name="bystanders", daemon=True).start()
                    self._looking = True
            self._owes_a_look = self._looking

    def poll(self) -> None:
        """Starts the thread that scans for cleaners, or a new one if that has died."""
        if not self._processes.await_agents():
            self._pace.note_activity()
        if not (self._scanner and self._scanner.is_alive()):
            self._scanner = threading.Thread(target=self._keep_scanning, name="cleaners", daemon=True)
            with suppress(RuntimeError):  # no thread to be had: the next call tries again
                self._scanner.start()

    def scan_for_cleaners(self) -> None:
        """Scans once for transcript cleaners, on the caller's thread, and queues the result if it changed."""
        if seen := self._cleaners.look():
            self._drafts.append(draft(Kind.PROCESSES, seen))
            self._wake()

    def take(self) -> list[Draft]:
        return [self._drafts.popleft() for _ in range(len(self._drafts))]

    def drain(self) -> list[Draft]:
        return self.take()

    def _keep_scanning(self) -> None:
        while True:
            self._pace.wait_for_look()
            self.scan_for_cleaners()

    def _look(self) -> None:
        try:
            for looks in count(1):
                if not self._look_once():
                    break
                time.sleep(_SECOND_LOOK if looks < _QUICK_LOOKS else _LATER_LOOKS)
        except BaseException:
            self._looking = self._owes_a_look = False
            raise
        finally:
            self._wake()

    def _look_once(self) -> bool:
        """Records the processes that could have caused a loss, and returns whether another look is needed."""
        called = self._called.is_set()
        self._called.clear()
        words = set(map(transcript_paths.word_of, self._bases()))
        words.update(filter(None, (agent_named(base.agent).variable for base in self._bases())))
        seen = self._processes.bystanders(words)
        if seen.actors:
            self._drafts.append(draft(Kind.PROCESSES, seen))
            self._wake()
        with self._lock:
            self._owes_a_look = self._called.is_set()
            self._looking = self._called.is_set() or (called and bool(seen.actors))
            return self._looking
