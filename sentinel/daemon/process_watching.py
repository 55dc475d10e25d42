"""Looks at the watched user's processes on a thread, so that sealing does not wait: on patrol, and at each loss."""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from itertools import count

from sentinel.model.entries import Draft, Kind, draft
from sentinel.model.host import Bystanders

_SECOND_LOOK = 0.7  # by then a loop that had only just started can be told from its short-lived forks
_QUICK_LOOKS = 4
_LATER_LOOKS = 3.0  # while the losses go on, since a look takes time from sealing just when it has least


class Witness:
    def __init__(
        self, at_loss: Callable[[], Bystanders], patrol: Callable[[], Bystanders | None], wake: Callable[[], None]
    ) -> None:
        self._at_loss, self._patrol, self._wake = at_loss, patrol, wake
        self._called = threading.Event()
        self._lock, self._patrolling = threading.Lock(), threading.Lock()
        self._looking = False
        self._patroller: threading.Thread | None = None
        self._drafts: deque[Draft] = deque()

    @property
    def busy(self) -> bool:
        return self._looking or bool(self._drafts)

    def call(self) -> None:
        with self._lock:
            self._called.set()
            if not self._looking:
                with suppress(RuntimeError):  # no thread to be had: the loss is sealed without its bystanders
                    threading.Thread(target=self._look, name="witness", daemon=True).start()
                    self._looking = True

    def keep_patrolling(self, seconds: float) -> None:
        """Starts the patrol's thread, or a new one if that has died. What it reads is of the agent's making."""

        def rounds() -> None:
            while True:
                time.sleep(seconds)
                self.patrol()

        if not (self._patroller and self._patroller.is_alive()):
            self._patroller = threading.Thread(target=rounds, name="patrol", daemon=True)
            with suppress(RuntimeError):  # no thread to be had: the next call tries again
                self._patroller.start()

    def patrol(self) -> None:
        """On the caller's thread."""
        with self._patrolling:
            if seen := self._patrol():
                self._drafts.append(draft(Kind.PROCESSES, seen))
                self._wake()

    def take(self) -> list[Draft]:
        return [self._drafts.popleft() for _ in range(len(self._drafts))]

    def _look(self) -> None:
        try:
            for looks in count(1):
                if not self._look_once():
                    break
                time.sleep(_SECOND_LOOK if looks < _QUICK_LOOKS else _LATER_LOOKS)
        except BaseException:
            self._looking = False
            raise
        finally:
            self._wake()

    def _look_once(self) -> bool:
        """Says whether another look is needed."""
        called = self._called.is_set()
        self._called.clear()
        seen = self._at_loss()
        if seen.actors:
            self._drafts.append(draft(Kind.PROCESSES, seen))
            self._wake()
        with self._lock:
            self._looking = self._called.is_set() or (called and bool(seen.actors))
            return self._looking
