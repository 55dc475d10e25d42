"""Turns observations into ledger entries. `scan` and `run` both drive the sealer, a step at a time."""

import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
import psutil

from sentinel import __version__
from sentinel.daemon.retention_job import RetentionJob
from sentinel.daemon.sources import FileSource, Source
from sentinel.daemon.worker_link import WorkerLink
from sentinel.index.rulings import decode_ruling
from sentinel.ledger import earlier_runs
from sentinel.ledger.reader import Reader
from sentinel.ledger.writer import CannotWrite, Writer
from sentinel.model import clock
from sentinel.model.clock import SECOND
from sentinel.model.entries import Draft, Kind, draft
from sentinel.model.findings import Severity
from sentinel.model.parsing import Deferring
from sentinel.model.runs import Heartbeat, Horizon, Limits, Started, Stopped
from sentinel.model.text import text_of
from sentinel.scope.plan import Plan
from sentinel.system import shutdowns

# The index parses a burst of that much as it comes, or twice that in a second. Faster intake joins its backlog.
_PARSED_AT_ONCE = 2 << 20
# While the store cannot be written: how much the mirror takes in before it is restrained, and before it stops.
_HELD_FREELY, _HELD_AT_MOST = 32 << 20, 64 << 20
_HELD_OF_THE_HOST = 32 << 20
_IMPORT_SECONDS = 0.3  # for which a scan seals large files, and attends to nothing else
_QUIET, _LONGEST_WAIT = 5 * SECOND // 4, 10 * SECOND  # in a burst, the sensor reports once a second
_ROUNDS_APART = SECOND // 10
_AFTER_A_REPORT, _AFTER_REPORTS = SECOND // 10, SECOND // 2  # the pause that a round waits for, and its longest wait
_MAY_WAIT = (Kind.HOST, Kind.DATA, Kind.VERDICT, Kind.WITNESS)


class Sealer:
    def __init__(
        self,
        writer: Writer,
        files: FileSource,
        others: Sequence[Source],
        exclude: Callable[[list[Draft]], list[Draft]],
        judging: WorkerLink,
        retention: RetentionJob,
        *,
        live: bool,
    ) -> None:
        """`files` is sealed first, in a commit of its own, and is the only source whose intake is limited."""
        self._writer, self._files, self._mirror, self._others = writer, files, files.mirror, others
        self._exclude, self._judging, self._retention, self._live = exclude, judging, retention, live
        self._debounce, self._deferral = _Debounce(), _Deferral()
        self._held_of_the_host = 0

    @property
    def busy(self) -> bool:
        """Whether `step` has work to do now."""
        return self._files.behind or self._host_behind or self._judging.has_drafts or self._retention.busy

    @property
    def due(self) -> int | None:
        times = [source.due for source in (self._files, *self._others)]
        if not self._judging.busy:
            times += [self._debounce.due, self._judging.due]
        return min(filter(None, times), default=None)

    @property
    def complete(self) -> bool:
        return self._files.complete and self.has_host

    @property
    def has_host(self) -> bool:
        """Whether all the evidence requested from sources other than files is sealed."""
        return all(source.complete for source in self._others)

    @property
    def judged(self) -> bool:
        """Whether the last round of judging saw every entry and had nothing to add."""
        judging = self._judging
        quiet = self._idle and not (self._retention.busy or judging.busy or judging.unfinished_since)
        return quiet and judging.last.complete and judging.last.size == self._writer.size

    def catch_up_with_host(self) -> None:
        """`complete` is then false until all that the host has seen so far is sealed."""
        self._debounce.skip()
        for source in self._others:
            source.catch_up()

    def step(self) -> None:
        """Seals one batch from each source and the worker. After CannotWrite nothing is lost: call it again."""
        writer, judging = self._writer, self._judging
        writer.flush()
        self._held_of_the_host = 0
        self._mirror.reset_intake()
        writer.append(observed := self._from_files() if self._live else self._import_bulk())
        if observed:
            for source in self._others:
                source.files_changed()
        concluded = judging.take(clock.now())
        # The sessions' records tell which of a server's commands are excluded, so a scan reads those first.
        host_waits = not self._live and self._files.has_exclusions and self._files.behind
        writer.hold(drafts := [*([] if host_waits else self._from_the_host()), *concluded])
        if self._live and any(map(_is_alarming, concluded)):
            judging.alert_at(writer.size)
        try:
            writer.flush()
        finally:
            self._files.memory.follow(concluded)
        if self._retention.tell(final=not self._live and self.complete):
            judging.alert_at(writer.size)
        self._retention.step(lambda: self.judged and (self._live or judging.last.final))
        self._debounce.note([*observed, *drafts], clock.now())
        self._ask_for_a_round()

    def read_on(self) -> bool:
        """Reads into memory while the store cannot be written. Returns False if a memory limit held reading back."""
        mirror, writer = self._mirror, self._writer
        self._retention.make_room()
        mirror.restrained = mirror.intake > _HELD_FREELY
        if has_room := self._can_hold_more:
            writer.hold(self._from_files(unwritten=True))
        if self._held_of_the_host >= _HELD_OF_THE_HOST:
            return False
        before = writer.held_bytes
        writer.hold(self._from_the_host())
        self._held_of_the_host += writer.held_bytes - before
        return has_room and not mirror.waiting

    @property
    def can_read_on(self) -> bool:
        """Whether `read_on` has something to read now, and memory to hold it."""
        files = self._files.behind and self._can_hold_more
        return files or (self._host_behind and self._held_of_the_host < _HELD_OF_THE_HOST)

    def beat(self) -> None:
        self._seal_unjudged([draft(Kind.RUN, Heartbeat(self._mirror.looked, self._judging.since, clock.booted()))])

    def drain_host(self) -> None:
        self._writer.append(self._exclude([each for source in self._others for each in source.drain()]))

    def stop(self) -> None:
        self._writer.flush()
        self.drain_host()
        self._seal_unjudged(self._files.drain())
        self._retention.tell(final=True)
        self._writer.append([draft(Kind.RUN, Stopped(self._mirror.looked, self._judging.since, clock.booted()))])

    def _ask_for_a_round(self) -> None:
        judging, live = self._judging, self._live
        complete = self.has_host and (self._files.complete_for_verdicts if live else self._files.complete)
        horizon = Horizon(self._writer.size, clock.now(), complete, final=not live and self._idle)
        # A scan's verdicts wait for all its evidence, which saves sealing ones that the rest would overturn.
        judge = live or horizon.final
        if judging.has_drafts and not judging.unparsed and judging.wants_indexing(horizon):
            judging.ask(horizon, judge=False)  # index the first drafts while the rest are sealed
        if judging.busy or (live and self._debounce.is_waiting(horizon.time, judging.due)):
            return
        self._debounce.reset()
        if judge and judging.wants(horizon):
            self._debounce.asked = horizon.time
            judging.ask(self._with_what_is_left(horizon))
        elif not judge and judging.wants_indexing(horizon) and not self._needs_every_core:
            judging.ask(msgspec.structs.replace(horizon, reads_host_log=self._host_behind), judge=False)

    def _with_what_is_left(self, horizon: Horizon) -> Horizon:
        mirror, now = self._mirror, horizon.time
        until = now if horizon.complete else self._files.sealed_until(now) if self.has_host else 0
        written, importing = mirror.imports
        lacks_bystanders = any(source.lacks_bystanders for source in self._others)
        horizon = msgspec.structs.replace(horizon, closed=mirror.closed, lacks_bystanders=lacks_bystanders)
        return msgspec.structs.replace(
            horizon, half_read=mirror.half_read, sealed_until=until, imports_written=written, importing=importing
        )

    def _from_files(self, *, unwritten: bool = False) -> list[Draft]:
        before = self._mirror.intake
        drafts = self._exclude(self._files.take(unwritten=unwritten))
        return [*self._deferral.switch(self._mirror.intake - before), *drafts] if drafts else []

    def _import_bulk(self) -> list[Draft]:
        """Seals large files, packing each batch while the previous is written. Returns the last batch unsealed."""
        writer, deadline = self._writer, time.monotonic() + _IMPORT_SECONDS
        writer.pack_ahead(drafts := self._from_files())
        while drafts and self._mirror.has_bulk and time.monotonic() < deadline:
            writer.pack_ahead(following := self._from_files(unwritten=True))
            if not following:
                break
            try:
                writer.append(drafts)
            except CannotWrite:
                writer.hold(following)
                raise
            self._mirror.forget_all_but_last()
            drafts = following
        return drafts

    def _seal_unjudged(self, drafts: list[Draft]) -> None:
        before = self._writer.size
        self._writer.append(drafts)
        self._judging.pass_over(before, self._writer.size)

    def _from_the_host(self) -> list[Draft]:
        return self._exclude([each for source in self._others for each in source.take()])

    @property
    def _idle(self) -> bool:
        return self._files.idle and all(source.idle for source in self._others)

    @property
    def _host_behind(self) -> bool:
        return any(source.behind for source in self._others)

    @property
    def _can_hold_more(self) -> bool:
        return max(self._mirror.intake, self._writer.held_bytes - self._held_of_the_host) < _HELD_AT_MOST

    @property
    def _needs_every_core(self) -> bool:
        """Large files are packed on two cores at once. Parsing beside that makes sealing take 40% longer."""
        return self._mirror.has_bulk and (os.cpu_count() or 1) <= 2


class _Deferral:
    """Decides which commits the index parses as they come, so that no ruling waits behind bulk."""

    def __init__(self) -> None:
        self._on = False
        self._allowance, self._at = float(_PARSED_AT_ONCE), time.monotonic()

    def switch(self, weight: int) -> list[Draft]:
        """Returns the entry that turns deferred parsing on or off, if `weight` more bytes call for a change."""
        now = time.monotonic()
        self._allowance, self._at = min(self._allowance + (now - self._at) * 2 * _PARSED_AT_ONCE, _PARSED_AT_ONCE), now
        was_on, self._on = self._on, weight > self._allowance
        self._allowance = max(self._allowance - weight, 0)
        return [] if self._on == was_on else [draft(Kind.PARSING, Deferring(self._on))]


class _Debounce:
    """Puts off judging while nothing is new but a burst of processes, appends or reports, which need the cores."""

    def __init__(self) -> None:
        self._first: int | None = None
        self._last = 0
        self._reports: tuple[int, int] | None = None  # when the first and the last came, since the last round
        self._urgent = self._appended = False
        self.asked = 0  # when the last round began

    @property
    def due(self) -> int | None:
        if self._reports and not self._urgent:  # an agent is starting or ending a call, whose record follows
            return min(self._reports[1] + _AFTER_A_REPORT, self._reports[0] + _AFTER_REPORTS)
        if self._appended and not self._urgent:
            return self.asked + _ROUNDS_APART
        return None if self._first is None or self._urgent else min(self._last + _QUIET, self._first + _LONGEST_WAIT)

    def note(self, sealed: Sequence[Draft], now: int) -> None:
        if any(
            each.kind not in _MAY_WAIT or (each.kind is Kind.HOST and b'{"type":"touch"' in each.body)
            for each in sealed
        ):
            self._urgent = True
        elif any(each.kind is not Kind.HOST for each in sealed):
            self._appended, self._last = True, now
            if any(each.kind is Kind.WITNESS for each in sealed):
                self._reports = self._reports[0] if self._reports else now, now
        elif sealed:
            self._first, self._last = self._first or now, now

    def skip(self) -> None:
        self._urgent = True

    def is_waiting(self, now: int, asked_for: int | None) -> bool:
        """Whether the next round is to be put off. `asked_for` is the time at which a detector wants it."""
        return (due := self.due) is not None and max(self._last, self.asked) <= now < min(due, asked_for or due)

    def reset(self) -> None:
        self._first, self._reports, self._urgent, self._appended = None, None, False, False


def start_record(plan: Plan, files: FileSource, limits: Limits, ledger: Reader, *, live: bool) -> Draft:
    earlier, last = earlier_runs.last_start(ledger), ledger.head(ledger.size() - 1)
    start = Started(
        "run" if live else "scan",
        __version__,
        text_of(plan.home),
        plan.owner,
        plan.host_uid,
        bases=tuple(files.bases),
        limits=limits,
        boot=_boot(),
        booted=clock.booted(),
        excluded=tuple(map(text_of, plan.folders.exclusions.projects)),
        homes=plan.homes and text_of(plan.homes),
        notes=files.unmatched,
        defers=live,
        shut_down=bool(earlier and last and earlier.boot != _boot() and shutdowns.was_shut_down(last.time)),
    )
    return draft(Kind.RUN, start)


def _boot() -> str:
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return str(round(psutil.boot_time()))  # macOS, which keeps its boot time fixed


def _is_alarming(sealed: Draft) -> bool:
    finding = decode_ruling(sealed.body).finding if sealed.kind is Kind.FINDING else None
    return finding is not None and (
        finding.severity is not Severity.INFO or finding.drill or finding.kind == "operator-key"
    )
