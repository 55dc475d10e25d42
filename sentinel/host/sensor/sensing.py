"""Keeps a source running, and merges its events with the file changes into numbered spans."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

import msgspec

from sentinel.config import SensorChoice
from sentinel.host.fanotify import Fanotify
from sentinel.host.folding import BurstFolding
from sentinel.host.joining import ProcessJoiner
from sentinel.host.links import Links
from sentinel.host.live import Gap, Reading, Source, WallClock, unseen
from sentinel.host.packing import Packer
from sentinel.model.errors import SentinelError
from sentinel.model.host import Access, HostBatch, HostEvent, Touch
from sentinel.model.text import path_of
from sentinel.system.platform import HERE

_RETRY_SECONDS = 30
_FRESH_SECONDS = 2.0  # longer than events wait to be read
_LOOK_SECONDS = 5  # for new files of credentials
_LINUX = HERE.process_events == "kernel"


class Sensor:
    def __init__(self, uid: int, choice: SensorChoice) -> None:
        self.source: Source | None = None
        self.lost = 0
        self.until = 0  # all that happened before this time is packed
        self._uid, self._choice = uid, choice
        self._clock, self._joining, self._packer = WallClock(), ProcessJoiner(uid), Packer("")
        self._bursts = BurstFolding()
        self._folders: Sequence[str] = ()
        self._links, self._home, self._looked = Links(uid), "", 0.0
        self._dropping = 0  # since when accesses have been dropped, and that has not been told
        self._ended: list[HostBatch] = []
        self._serial = 0
        self._read = self._tried = 0.0
        self._failure: str | None = None
        self._no_files: str | None = None
        self._files: Fanotify | None = None
        try:
            self._files = Fanotify(uid) if _LINUX else None
        except SentinelError as error:
            self._no_files = str(error)
        self._open()

    @property
    def problem(self) -> str | None:
        if not self.source:
            return self._failure
        if self._joining.overflowed or (self._files and self._files.overflows):
            return self.source.problem or "A flood of file changes overran the sensor, so some of them name no process."
        return self.source.problem or (self._files.problem if self._files else self._no_files)

    @property
    def files(self) -> Fanotify | None:
        return self._files if self.source else None

    @property
    def has_news(self) -> bool:
        return bool(self._ended) or self._packer.holds_events or self._joining.waits

    @property
    def alarm(self) -> int | None:
        """The source's alarm, unless a file change is waiting for the source's events."""
        return self.source.alarm if self.source and not self._joining.waits else None

    def watch(self, folders: Sequence[str], home: str, settings_names: Sequence[str] = ()) -> None:
        self._links.settings_names = settings_names
        self._folders, self._home, self._looked = folders, home, 0.0
        if self._files:
            self._files.watch(folders)

    def read(self, *, room: bool, accesses: bool = True) -> None:
        """Reads the source once. It drops and counts every event without `room`, and accesses without `accesses`."""
        moment = time.monotonic()
        if not self.source and moment - self._tried >= _RETRY_SECONDS:
            self._open()
        if not self.source:
            return
        if _LINUX and moment - self._looked >= _LOOK_SECONDS:
            self._links.look(self._home, self._folders)
            self._looked = moment
        stepped, recent, self._read = self._clock.stepped(), moment - self._read < _FRESH_SECONDS, moment
        # Files first: the process that changed one has then been reported by the time that the source is read.
        self._joining.hold(self._files.read() if self._files else (), self._clock.now())
        try:
            reading = self.source.read()
        except SentinelError as error:
            self._failure, self._tried = str(error), moment
            self._close_source()
            return
        if stepped and recent and reading.items:  # else they are newer than the step, having just woken the sensor
            reading = Reading(reading.items, reading.until, reading.doubt or Gap("the clock was set"))
        if not room:
            reading = Reading([Gap("the daemon was away for too long", len(reading.items))], None)
        self._pack(self._noting_dropped(reading, keep=accesses))

    def take(self) -> list[HostBatch]:
        batches, self._ended = [*self._ended, *self._packer.take()], []
        return batches

    def close(self) -> None:
        self._close_source()
        if self._files:
            self._files.close()

    def _noting_dropped(self, reading: Reading, *, keep: bool) -> Reading:
        """Drops a reading's accesses unless `keep`, and adds an `incomplete` event when that begins and ends."""
        items, now, reason = reading.items, self._clock.now(), "the daemon did not keep up with the sensor"
        if keep and self._dropping:
            items, self._dropping = [unseen(self._dropping, now, reason), *items], 0
        elif not keep and (times := [each.since or each.time for each in items if isinstance(each, Access)]):
            items = [each for each in items if not isinstance(each, Access)]
            if not self._dropping:
                self._dropping = min(times)
                items.append(unseen(self._dropping, now, reason))
        return Reading(items, reading.until, reading.doubt)

    def _pack(self, reading: Reading) -> None:
        """Packs a reading. If events were lost at an unknown point, its events get a span that covers no time."""
        doubt, packer = reading.doubt, self._packer
        if doubt:
            self.lost += doubt.lost
            packer.interrupt(doubt)
        for item in self._bursts.fold(reading.items, self._home, self._needs_name):
            if isinstance(item, Gap):
                self.lost += item.lost
                packer.interrupt(item)
                self._joining.forget()
            elif isinstance(item, Access):
                packer.add(self._numbered(item), proven=False)
                if touch := self._in_place_of_file_event(item):
                    packer.add(self._numbered(touch), proven=False)
            else:
                self._joining.learn(item)
                packer.add(self._numbered(item), proven=not doubt)
        if doubt:
            packer.interrupt(doubt)
            self._joining.forget()
        if reading.until is not None:
            self.until = reading.until
            packer.advance(self._serial, reading.until)
        for touch in self._joining.release(reading.until or self._clock.now() - 2_000_000):
            packer.add(self._numbered(touch), proven=False)

    def _in_place_of_file_event(self, access: Access) -> Touch | None:
        """Makes a Touch of an access that fanotify cannot see. It shows only that the file was opened to write."""
        if access.action not in ("write", "delete") or not self._has_no_file_event(access.target):
            return None
        where, exe = (access.time, 0, access.pid, access.ppid), access.exe or self._joining.program_of(access.pid)
        return Touch(*where, "unlink" if access.action == "delete" else "write", exe, access.target)

    def _needs_name(self, path: str) -> bool:
        return path.rpartition("/")[2] in self._links.settings_names or self._has_no_file_event(path)

    def _has_no_file_event(self, path: str) -> bool:
        return bool(self._files and self._files.has_unmarkable and self._files.misses(path_of(path)))

    def _numbered(self, event: HostEvent) -> HostEvent:
        self._serial += 1
        return msgspec.structs.replace(event, serial=self._serial)

    def _open(self) -> None:
        self._tried, reasons = time.monotonic(), []
        for opener in self._openers():
            try:
                self.source = opener()
                self._packer = Packer(
                    self.source.name, "the sensor was not running", accesses=self.source.gives_accesses
                )
                return
            except SentinelError as error:
                reasons.append(str(error))
        self._failure = " ".join(reasons)

    def _openers(self) -> list[Callable[[], Source]]:
        """Returns the sources to try, in order. Each is imported only if it is tried, to keep the sensor small."""

        def ebpf() -> Source:
            from sentinel.host.ebpf.source import Ebpf

            return Ebpf(self._uid, self._clock, links=self._links)

        def audit() -> Source:
            from sentinel.host.audit.source import Audit

            return Audit(self._uid, self._links)

        def eslogger() -> Source:
            from sentinel.host.eslogger.source import Eslogger

            return Eslogger(self._uid, self._is_watched)

        return {"ebpf": [ebpf], "audit": [audit]}.get(self._choice, [ebpf, audit]) if _LINUX else [eslogger]

    def _is_watched(self, path: str) -> bool:
        with suppress(ValueError):  # a name with a NUL in it
            return any(f"{path}/".startswith(f"{os.path.normpath(top)}/") for top in self._folders)
        return False

    def _close_source(self) -> None:
        source, self.source = self.source, None
        self._ended += self._packer.take()
        if source:
            source.close()
