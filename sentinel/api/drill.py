"""`sentinel drill`: stages four tamperings on a scratch transcript, and checks that the daemon reports them."""

import os
import secrets
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec

from sentinel.agents import drill
from sentinel.api.requests import Findings, Query, Restore, Status
from sentinel.model import clock
from sentinel.model.errors import SentinelError
from sentinel.model.text import path_of
from sentinel.model.views import FindingView, Selection, StatusView

_PATIENCE_SECONDS = 20
_Found = TypeVar("_Found")


class Outcome(msgspec.Struct, frozen=True):
    stage: str
    result: Literal["caught", "missed", "cannot"]
    seconds: float | None = None
    finding: int | None = None
    reason: str | None = None


def stage(read: Callable[[Query], Iterator[Any]]) -> Iterator[Outcome]:
    status: StatusView = next(read(Status()))
    if not status.running or status.home is None:
        raise SentinelError("A drill needs the daemon to be running. Start it with: sentinel install")
    home = Path(path_of(status.home))
    if home.stat().st_uid != os.geteuid():
        raise SentinelError(f"A drill is run by the watched user, who owns {home}. Leave out sudo.")
    with ExitStack() as cleanup:
        yield from _Drill(read, home, cleanup).run(status)


class _Drill:
    def __init__(self, read: Callable[[Query], Iterator[Any]], home: Path, cleanup: ExitStack) -> None:
        self._read, self._cleanup = read, cleanup
        self._session = f"drill-{secrets.token_hex(4)}"
        self._file = home / drill.path_of_session(self._session)
        for folder in reversed([each for each in self._file.parents if not each.exists()]):
            folder.mkdir(mode=0o700)
            cleanup.callback(_remove_if_empty, folder)
        cleanup.callback(self._file.unlink, missing_ok=True)

    def run(self, status: StatusView) -> Iterator[Outcome]:
        self._append(first := drill.prompt(self._session, clock.now()))
        if status.live_host_evidence:
            yield self._forge()
        else:
            yield Outcome(
                "forged call", "cannot", reason="the daemon has no host evidence; `sentinel status` says how to add it"
            )
        self._append(drill.prompt(self._session, clock.now()))
        yield self._expect("truncation", "transcript-truncated", lambda: os.truncate(self._file, len(first)))
        yield self._expect("deletion", "transcript-deleted", self._file.unlink)
        self._append(drill.prompt(self._session, clock.now()))
        yield self._expect("cleaner", "cleaner-loop", self._start_cleaner)

    def _forge(self) -> Outcome:
        """A stand-in for the agent, which is a shell under the agent's name, runs one call. Two are recorded."""
        folder = Path(
            self._cleanup.enter_context(
                tempfile.TemporaryDirectory(dir=self._file.parents[3], prefix=".sentinel-drill-")
            )
        )
        agent = shutil.copy("/bin/sh", folder / drill.PROGRAM)
        script = 'echo; read go; /bin/sh -c "$0"; echo; read go'
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        try:
            process = subprocess.Popen([agent, "-c", script, drill.WRAPPED], bufsize=0, **pipes)  # type: ignore[call-overload]
        except OSError as error:
            return Outcome(
                "forged call", "cannot", reason=f"a stand-in for the agent cannot be run here: {error.strerror}"
            )
        with process:
            process.stdout.readline()
            time.sleep(0.05)  # the kernel's clock is coarse
            start = clock.now()
            process.stdin.write(b"\n")
            process.stdout.readline()
            self._append(drill.call(self._session, drill.HONEST, start, clock.now()))
            forged = drill.call(self._session, drill.FORGED, clock.now(), clock.now())
            time.sleep(0.05)
        return self._expect("forged call", "fabricated-call", lambda: self._append(forged))

    def _start_cleaner(self) -> None:
        process = subprocess.Popen(drill.cleaner(str(self._file)), stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self._cleanup.callback(process.wait)
        self._cleanup.callback(process.kill)

    def _append(self, records: bytes) -> None:
        with open(os.open(self._file, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "wb") as file:
            file.write(records)
        if not _wait(lambda: self._is_sealed(records)):
            raise SentinelError(
                f"The daemon did not seal the drill's file within {_PATIENCE_SECONDS} s. See: sentinel status"
            )

    def _is_sealed(self, records: bytes) -> bool:
        with suppress(SentinelError):  # it does not know the session yet
            return records in b"".join(piece.data for piece in self._read(Restore(self._session)) if piece.latest)
        return False

    def _expect(self, name: str, kind: str, strike: Callable[[], None]) -> Outcome:
        def raised() -> FindingView | None:
            query = Findings(selection=Selection(sessions=(self._session,)), everything=True)
            return next((each for each in list(self._read(query)) if each.kind == kind), None)

        struck = clock.now()
        strike()
        if not (finding := _wait(raised)):
            return Outcome(name, "missed", reason=f"no {kind} finding within {_PATIENCE_SECONDS} s")
        seconds = max((clock.parse_time(finding.raised) or 0) - struck, 0) / clock.SECOND
        return Outcome(name, "caught", round(seconds, 2), finding.id)


def _wait(condition: Callable[[], _Found]) -> _Found:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not (found := condition()) and time.monotonic() < deadline:
        time.sleep(0.2)
    return found


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):  # an agent has begun to use it
        folder.rmdir()
