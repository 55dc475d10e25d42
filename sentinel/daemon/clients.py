"""What the daemon does with each request on its socket, and who may send it."""

import os
import socket
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec

from sentinel.api import operator_key
from sentinel.api.client import Taken
from sentinel.api.requests import Act, AnyRequest, Erasing, Live, OnSkills, Probe, Scan, Scanned, Submit
from sentinel.api.sealed_rules import SealedRules
from sentinel.daemon.query_process import QueryProcesses
from sentinel.daemon.sealer import Sealer
from sentinel.daemon.sources import LogSource
from sentinel.daemon.tasks import Tasks
from sentinel.daemon.worker_link import WorkerLink
from sentinel.ledger.writer import Writer
from sentinel.memory.review.submissions import Submissions
from sentinel.mirror.follower import Mirror
from sentinel.model import clock
from sentinel.model.actions import OperatorRecord
from sentinel.model.clock import SECOND
from sentinel.model.errors import SentinelError
from sentinel.scope.plan import Options, Plan
from sentinel.system import wire

_ACT_SECONDS = 5
_PATIENCE = 5 * SECOND  # longer than a loss waits to be ruled on; a busy home is never quiet for good
_Result = TypeVar("_Result")


class Clients:
    def __init__(
        self,
        options: Options,
        tasks: Tasks,
        writer: Writer,
        judging: WorkerLink,
        reread_memory: Callable[[], None],
        erase: Callable[[Erasing], int],
        scans: "Scans",
        queries: QueryProcesses,
        health: Callable[[], Live],
    ) -> None:
        self._store, self._skills = options.store, msgspec.json.encode(options.settings.skills)
        self._tasks, self._writer, self._judging, self._reread_memory = tasks, writer, judging, reread_memory
        self._erase, self._scans, self._queries, self._health = erase, scans, queries, health
        self._submissions = Submissions(writer, options.settings, reread_memory)

    def handle(self, request: AnyRequest, uid: int, connection: socket.socket) -> Iterable[object] | None:
        """Checks the client's right to make the request, and answers it. This runs on the client's thread."""
        privileged = uid in (0, os.geteuid())
        is_operator = uid == 0 or (privileged and self._store.isolated_for is None)
        if isinstance(request, Act | Erasing) and not is_operator:
            raise SentinelError("Only root can do that to this store. Try again with sudo.")
        match request:
            case Probe():
                return [self._health()]
            case Scan():
                if request.host_logs and not privileged:
                    raise SentinelError("Only root may add host evidence to this store. Try again with sudo.")
                return [self._tasks.call(partial(self._scans.add, request)).result()]
            case Erasing():
                return [self._change(connection, partial(self._erase, request))]
            case Submit():
                return [self._change(connection, partial(self._submissions.take, request.record))]
            case Act():
                self._await_index(self._change(connection, partial(self._seal_action, request.record)))
                return []
            case OnSkills():
                request = msgspec.structs.replace(request, settings=self._skills)
        self._queries.answer(request, self._health(), uid, connection)
        return None

    def _change(self, connection: socket.socket, work: Callable[[], _Result]) -> _Result:
        """Has the loop do the work, unless the client has given up by then."""

        def unless_withdrawn() -> _Result:
            with connection.makefile("wb") as out:
                wire.send(out, Taken())
            return work()

        return self._tasks.call(unless_withdrawn)

    def _seal_action(self, record: OperatorRecord) -> int:
        operator_key.seal(self._store, self._writer, record)
        self._reread_memory()
        return self._writer.size

    def _await_index(self, size: int) -> None:
        """Waits until the index has `size` entries, so that the client's next read shows its action."""
        deadline = time.monotonic() + _ACT_SECONDS
        while (self._judging.last.size < size or self._judging.busy) and time.monotonic() < deadline:
            time.sleep(0.02)


class Scans:
    """Carries out `scan` requests one after another, while the loop goes on with its other work."""

    def __init__(
        self,
        plan: Plan,
        writer: Writer,
        mirror: Mirror,
        logs: LogSource,
        rulebook: SealedRules,
        judging: WorkerLink,
        sealer: Sealer,
    ) -> None:
        self._plan, self._writer, self._mirror, self._logs = plan, writer, mirror, logs
        self._rulebook, self._judging, self._sealer = rulebook, judging, sealer
        self._waiting: deque[tuple[Scan, Future[Scanned]]] = deque()
        self._current: Future[Scanned] | None = None
        self._sealed: tuple[int, int] | None = None  # the ledger's size once all was sealed, and the time

    @property
    def active(self) -> bool:
        return bool(self._current or self._waiting)

    def add(self, request: Scan) -> Future[Scanned]:
        future: Future[Scanned] = Future()
        self._waiting.append((request, future))
        return future

    def advance(self) -> None:
        if self._current and self._is_done():
            current, self._current = self._current, None
            if self._judging.failure:
                current.set_exception(SentinelError(self._judging.failure))
            else:
                current.set_result(Scanned(tuple(self._logs.import_problems)))
        while self._waiting and not self._current:
            request, future = self._waiting.popleft()
            try:
                self._begin(request)
                self._current = future
            except (SentinelError, OSError) as error:
                future.set_exception(error)

    def abandon(self, reason: str) -> None:
        for future in filter(None, [self._current, *(future for _, future in self._waiting)]):
            future.set_exception(SentinelError(reason))
        self._current = None
        self._waiting.clear()

    def _begin(self, request: Scan) -> None:
        plan = self._plan
        if request.home and os.path.realpath(os.fsdecode(request.home)) != plan.home:
            raise SentinelError(f"This store belongs to the home {plan.home}. Name another with --store.")
        self._logs.import_problems = []
        if request.host_logs:
            uid = next(uid for uid in (request.uid, plan.host_uid, plan.owner) if uid is not None)
            self._logs.import_logs([Path(os.fsdecode(log)) for log in request.host_logs], uid)
        self._writer.append(self._rulebook.changes())
        self._mirror.rescan()
        self._sealer.catch_up_with_host()
        self._sealed = None

    def _is_done(self) -> bool:
        judging, now = self._judging, clock.now()
        if self._sealed is None and (self._mirror.rescanning or not self._sealer.has_host):
            return False
        size, since = self._sealed = self._sealed or (self._writer.size, now)
        quiet = (
            self._sealer.judged and self._logs.due is None and (judging.due is None or judging.due > now + _PATIENCE)
        )
        ruled = judging.last.size >= size and not judging.weighing
        return quiet or (abs(now - since) > _PATIENCE and (ruled or bool(judging.failure)))
