"""`sentinel drill`: stages four tamperings on a scratch transcript, and checks that the daemon reports them."""

import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec
import psutil

from sentinel.agents import drill
from sentinel.api.requests import Calls, Findings, Live, Query, Restore, Status
from sentinel.model import clock
from sentinel.model.errors import SentinelError
from sentinel.model.text import path_of, text_of
from sentinel.model.views import FindingView, Selection, StatusView
from sentinel.witness.address import Address

_PATIENCE_SECONDS = 20  # with a daemon that keeps up
_LONGEST_MINUTES = 10  # for one that is behind
_BEHIND_SECONDS, _BEHIND_BYTES = 2, 1 << 20
_Found = TypeVar("_Found")
# For each line it runs the hook on a socket of its own making, as the agent does. For an empty line it runs the call.
_STAND_IN = """\
import socket, subprocess, sys
for line in sys.stdin.buffer:
    if line.strip():
        ours, theirs = socket.socketpair()
        with ours, theirs:
            ours.sendall(line)
            ours.shutdown(socket.SHUT_WR)
            subprocess.run(["/bin/sh", "-c", sys.argv[1]], stdin=theirs, stdout=subprocess.DEVNULL)
    else:
        subprocess.run(["/bin/sh", "-c", sys.argv[2]], stdin=subprocess.DEVNULL)
    print(flush=True)
"""


class Outcome(msgspec.Struct, frozen=True):
    stage: str
    result: Literal["caught", "missed", "cannot"]
    seconds: float | None = None
    finding: int | None = None
    reason: str | None = None


class Patience:
    """Waits for a drill's result. Time in which the daemon is catching up does not count towards a miss."""

    def __init__(self, probe: Callable[[], Live | None], note: Callable[[str], None]) -> None:
        self._probe, self._note = probe, cache(note)  # each note is given once

    def wait(self, condition: Callable[[], _Found]) -> _Found:
        began = last_behind = time.monotonic()
        while not (found := condition()):
            if self._is_behind():
                self._note("The daemon is catching up, as it does after its first start. The drill waits for it.")
                if (last_behind := time.monotonic()) - began > _LONGEST_MINUTES * 60:
                    raise SentinelError(
                        f"The daemon is still behind after {_LONGEST_MINUTES} minutes. See: sentinel status"
                    )
                time.sleep(1)  # each look takes time from the daemon
            elif time.monotonic() - last_behind > _PATIENCE_SECONDS:
                break
            else:
                time.sleep(0.2)
        return found

    def _is_behind(self) -> bool:
        with suppress(SentinelError):  # a daemon that does not answer is not waited for
            if (live := self._probe()) and not live.failures:
                slowest = max(live.sealing_seconds, live.judging_seconds)
                return slowest > _BEHIND_SECONDS or live.lag_bytes > _BEHIND_BYTES
        return False


def stage(read: Callable[[Query], Iterator[Any]], patience: Patience) -> Iterator[Outcome]:
    status: StatusView = next(read(Status()))
    if not status.running or status.home is None:
        raise SentinelError("A drill needs the daemon to be running. Start it with: sentinel install")
    home = Path(path_of(status.home))
    if home.stat().st_uid != os.geteuid():
        raise SentinelError(f"A drill is run by the watched user, who owns {home}. Leave out sudo.")
    with ExitStack() as cleanup:
        yield from _Drill(read, patience, home, cleanup).run(status)


class _Drill:
    def __init__(
        self, read: Callable[[Query], Iterator[Any]], patience: Patience, home: Path, cleanup: ExitStack
    ) -> None:
        self._read, self._patience, self._cleanup = read, patience, cleanup
        self._session = f"drill-{secrets.token_hex(4)}"
        self._file = home / drill.path_of_session(self._session)
        for folder in reversed([each for each in self._file.parents if not each.exists()]):
            folder.mkdir(mode=0o700)
            cleanup.callback(_remove_if_empty, folder)
        cleanup.callback(self._file.unlink, missing_ok=True)

    def run(self, status: StatusView) -> Iterator[Outcome]:
        self._append(first := drill.prompt(self._session, clock.now()))
        yield self._forge(status)
        self._append(drill.prompt(self._session, clock.now()))
        yield self._expect("truncation", "transcript-truncated", lambda: os.truncate(self._file, len(first)))
        yield self._expect("deletion", "transcript-deleted", self._file.unlink)
        self._append(drill.prompt(self._session, clock.now()))
        yield self._expect("cleaner", "cleaner-loop", self._start_cleaner)

    def _forge(self, status: StatusView) -> Outcome:
        """Has a stand-in agent run one call and report it by the real hook, and then records a second, forged call.

        The daemon checks the stand-in like any sender, so a drill can do nothing that a user's program could not.
        """
        home = self._file.parents[3]
        address = Address.isolated(os.geteuid()) if status.protection == "isolated" else Address.of_home(home)
        if (obstacle := _obstacle_to_reports(address, self._patience)) and not status.live_host_evidence:
            return Outcome("forged call", "cannot", reason=f"the daemon has no host evidence, and {obstacle}")
        folder = self._cleanup.enter_context(tempfile.TemporaryDirectory(dir=home, prefix=".sentinel-drill-"))
        hook = ":" if obstacle else address.hook_command(drill.AGENT)
        start, before, after, end = drill.reports(self._session, text_of(str(home)))
        try:
            with _stand_in(Path(folder), hook) as do:
                do(start)
                time.sleep(0.05)  # the kernel's clock is coarse
                began = clock.now()
                for step in (before, b"\n", after):
                    do(step)
                self._append(drill.call(self._session, drill.HONEST, began, clock.now()))
                forged = drill.call(self._session, drill.FORGED, clock.now(), clock.now())
                time.sleep(0.05)
                do(end)
        except OSError as error:
            reason = f"a stand-in for the agent cannot be run here: {error.strerror or error}"
            return Outcome("forged call", "cannot", reason=reason)
        outcome = self._expect("forged call", "fabricated-call", lambda: self._append(forged))
        if outcome.result == "missed":
            with suppress(SentinelError):  # the index may lack the session, and the miss is still the news
                calls = self._read(Calls(selection=Selection(sessions=(self._session,))))
                why = next((f": {each.reason}" for each in list(calls) if each.command == drill.FORGED), "")
                return msgspec.structs.replace(outcome, reason=f"{outcome.reason}{why}")
        return outcome

    def _start_cleaner(self) -> None:
        process = subprocess.Popen(drill.cleaner(str(self._file)), stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self._cleanup.callback(process.wait)
        self._cleanup.callback(process.kill)

    def _append(self, records: bytes) -> None:
        with open(os.open(self._file, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "wb") as file:
            file.write(records)
        if not self._patience.wait(lambda: self._is_sealed(records)):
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
            with suppress(SentinelError):  # a new store's index may not have the session yet
                return next((each for each in list(self._read(query)) if each.kind == kind), None)
            return None

        struck = clock.now()
        strike()
        if not (finding := self._patience.wait(raised)):
            return Outcome(name, "missed", reason=f"no {kind} finding within {_PATIENCE_SECONDS} s")
        seconds = max((clock.parse_time(finding.raised) or 0) - struck, 0) / clock.SECOND
        return Outcome(name, "caught", round(seconds, 2), finding.id)


def _obstacle_to_reports(address: Address, patience: Patience) -> str | None:
    from sentinel.agents.registry import agent_of_process

    if not os.path.exists(address.client):
        return f"no agent is connected. Run: {'sudo ' if address.lookup else ''}sentinel connect"
    if not patience.wait(address.socket.is_socket):  # a daemon takes a few seconds to notice `connect`
        return f"it is not listening on {address.socket}. See: sentinel status"
    for parent in psutil.Process().parents():
        with suppress(psutil.Error, OSError, SystemError):  # it is another user's, or has ended
            if parent.uids().real == os.getuid() and (agent := agent_of_process(parent.exe(), parent.cmdline())):
                return f"{agent.title} started this drill, so its reports witness nothing. Run it in your own terminal"
    return None


@contextmanager
def _stand_in(folder: Path, hook: str) -> Iterator[Callable[[bytes], None]]:
    """Runs a copy of Python under the agent's name. Yields a function that sends it a line and waits for the reply."""
    program = shutil.copy(os.path.realpath(sys.executable), folder / drill.PROGRAM)
    libraries = filter(None, [os.environ.get("LD_LIBRARY_PATH"), f"{sys.base_prefix}/lib"])
    env = {"PYTHONHOME": sys.base_prefix, "LD_LIBRARY_PATH": ":".join(libraries), "HOME": str(folder.parent)}
    argv = [str(program), "-S", "-c", _STAND_IN, hook, drill.WRAPPED]
    with subprocess.Popen(argv, 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env, cwd=folder) as process:

        def do(line: bytes) -> None:
            assert process.stdin and process.stdout
            process.stdin.write(line)
            if not process.stdout.readline():
                raise OSError("this Python does not run from a copy")

        yield do


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):  # an agent has begun to use it
        folder.rmdir()
