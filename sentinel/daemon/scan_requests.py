"""Carries out `scan` inside a running daemon, which goes on with its other work meanwhile."""

import os
from collections import deque
from concurrent.futures import Future
from pathlib import Path

from sentinel.api.requests import Scan, Scanned
from sentinel.daemon.sealer import Sealer
from sentinel.model import clock
from sentinel.model.clock import SECOND
from sentinel.model.errors import SentinelError

_PATIENCE = 5 * SECOND  # longer than a loss waits to be ruled on; a busy home is never quiet for good


class Scans:
    def __init__(self, sealer: Sealer) -> None:
        self._sealer = sealer
        self._waiting: deque[tuple[Scan, Future[Scanned]]] = deque()
        self._current: Future[Scanned] | None = None
        self._sealed: tuple[int, int] | None = None  # the ledger's size once all was sealed, and the time

    @property
    def active(self) -> bool:
        return bool(self._current or self._waiting)

    def add(self, request: Scan) -> "Future[Scanned]":
        """May be called on any thread."""
        future: Future[Scanned] = Future()
        self._waiting.append((request, future))
        return future

    def advance(self) -> None:
        if self._current and self._is_done():
            sealer, current, self._current = self._sealer, self._current, None
            if sealer.judging.failure:
                current.set_exception(SentinelError(sealer.judging.failure))
            else:
                current.set_result(Scanned(tuple(sealer.host_problems)))
        while self._waiting and not self._current:
            request, future = self._waiting.popleft()
            try:
                self._begin(request)
                self._current = future
            except SentinelError as error:
                future.set_exception(error)

    def abandon(self, reason: str) -> None:
        futures = [*filter(None, [self._current]), *(self._waiting.popleft()[1] for _ in range(len(self._waiting)))]
        self._current = None
        for future in futures:
            future.set_exception(SentinelError(reason))

    def _begin(self, request: Scan) -> None:
        sealer, plan = self._sealer, self._sealer.plan
        if request.home and os.path.realpath(os.fsdecode(request.home)) != plan.home:
            raise SentinelError(f"This store belongs to the home {plan.home}. Name another with --store.")
        sealer.host_problems = []
        if request.host_logs:
            uid = next(uid for uid in (request.uid, plan.host_uid, plan.owner) if uid is not None)
            sealer.import_logs([Path(os.fsdecode(log)) for log in request.host_logs], uid)
        sealer.writer.append(sealer.rulebook.changes())
        sealer.mirror.rescan()
        sealer.catch_up_with_host()
        self._sealed = None

    def _is_done(self) -> bool:
        sealer, now = self._sealer, clock.now()
        if self._sealed is None and (sealer.mirror.rescanning or not sealer.has_host):
            return False
        size, since = self._sealed = self._sealed or (sealer.writer.size, now)
        judging = sealer.judging
        held_back = sealer.followed is not None and sealer.followed.due is not None
        quiet = sealer.judged and not held_back and (judging.due is None or judging.due > now + _PATIENCE)
        ruled = judging.last.size >= size and not judging.weighing
        return quiet or (abs(now - since) > _PATIENCE and (ruled or bool(judging.failure)))
