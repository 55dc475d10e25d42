"""Tells open pages that the store has changed. While no page waits, the store is not polled and no thread runs."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from starlette.requests import Request
from starlette.responses import PlainTextResponse

from sentinel.api.requests import Follow
from sentinel.model.errors import SentinelError
from sentinel.web.source import Source

_WAIT_SECONDS = 30  # after which a page is drawn again anyway, since a daemon that has died changes nothing
_LINGER_SECONDS = 3  # for the page that is about to wait again
_POLL_SECONDS = 0.02


class Changes:
    """A page notes `state` before it is drawn, and is out of date once `state` differs."""

    def __init__(self, source: Source, is_stopping: Callable[[], bool]) -> None:
        self._source, self._is_stopping = source, is_stopping
        self._follower: threading.Thread | None = None
        self._wanted = 0.0
        self._entries = "unknown"

    @property
    def state(self) -> str:
        return f"{self._entries}.{self._source.masking.readings}"

    async def wait(self, request: Request) -> PlainTextResponse:
        known, deadline = request.query_params.get("after"), time.monotonic() + _WAIT_SECONDS
        while self.state == known and time.monotonic() < deadline:
            if self._is_stopping() or await request.is_disconnected():
                return PlainTextResponse("The viewer is stopping.", 503)
            self.follow()
            await asyncio.sleep(_POLL_SECONDS)
        return PlainTextResponse(self.state)

    def follow(self) -> None:
        """Keeps `state` up to date for the next few seconds."""
        self._wanted = time.monotonic() + _LINGER_SECONDS
        if not (self._follower and self._follower.is_alive()):
            self._follower = threading.Thread(target=self._follow, name="changes", daemon=True)
            self._follower.start()

    def _follow(self) -> None:
        with suppress(SentinelError, OSError):  # the page that is then drawn says what is wrong
            for pulse in self._source.read(Follow()):
                self._entries = str(pulse.entries)
                if time.monotonic() > self._wanted:
                    return
        self._entries = "failing"
        time.sleep(1)  # before another thread tries
