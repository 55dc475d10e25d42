"""Runs scheduled upkeep: a `verify`, then retention, the vault checks and an integrity check of the index.

A child verifies, and asks APScheduler for the next time, which is all that the daemon keeps. Loading APScheduler
would add 5 MB to the sealing process for good.
"""

import subprocess
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from datetime import UTC, datetime

import msgspec
from msgspec.structs import replace

from sentinel.api import upkeep_calendar
from sentinel.api.requests import Verify
from sentinel.api.upkeep_calendar import Calendar
from sentinel.config import UPKEEP_SCHEDULE, parse_schedule
from sentinel.config.store import Store
from sentinel.daemon import faults
from sentinel.daemon.tasks import steady
from sentinel.daemon.worker_link import WorkerLink
from sentinel.index import schema
from sentinel.index.rulings import decode_ruling
from sentinel.ledger.reader import Reader
from sentinel.ledger.writer import Writer
from sentinel.model import clock
from sentinel.model.clock import DAY, MINUTE, SECOND
from sentinel.model.entries import Kind
from sentinel.model.errors import SentinelError, describe
from sentinel.model.text import printable, shorten
from sentinel.model.views import LastVerify
from sentinel.system.children import LOWEST, Child, Children, end_with_parent, read_job

_FIRST_RUN = 10 * MINUTE  # after the first start on a store
_LONGEST_SECONDS = 6 * 3600  # verifying holds a snapshot, which keeps the ledger's WAL from being emptied
_RETRY_SECONDS = 3600
_MAX_PROBLEM = 1000  # so that the child's answer fits in its pipe


class _Answer(msgspec.Struct, frozen=True):
    due: int
    verified: LastVerify | None = None
    reported: bool = False  # the ledger has a finding on that problem already


class Upkeep:
    def __init__(
        self,
        store: Store,
        schedule: str,
        children: Children,
        writer: Writer,
        judging: WorkerLink,
        expire: Callable[[], None],
    ) -> None:
        self._store, self._schedule, self._children = store, schedule, children
        self._writer, self._judging, self._expire = writer, judging, expire
        self._child: Child | None = None
        self._verifying = False  # else the child only works out the next time
        self._erasure = 0  # the ledger's last erasure when the child began
        self._not_before = 0.0
        if not (calendar := upkeep_calendar.load(store)):
            calendar = Calendar(UPKEEP_SCHEDULE, clock.now(), clock.now() + _FIRST_RUN)
            upkeep_calendar.save(store, calendar)
        self._calendar = calendar
        judging.upkeep = calendar.last_run

    def advance(self, *, may_start: bool) -> None:
        if not self._child:
            if may_start and steady() >= self._not_before:
                self._start_if_due()
        elif self._writer.stalled or self._writer.reader.last_erasure() != self._erasure:
            # The child's snapshot would keep erased bytes and freed space on the disk. The run stays due.
            self._child.end()
            self._child = None
        elif self._child.poll() is not None:
            child, self._child = self._child, None
            self._finish(self._answer_of(child))

    def _start_if_due(self) -> None:
        calendar, now = self._calendar, clock.now()
        self._verifying = now >= calendar.due
        # A smaller step back is waited out, since planning again would repeat the last run.
        if self._verifying or calendar.schedule != self._schedule or now < calendar.planned - DAY:
            self._erasure, job = self._writer.reader.last_erasure(), (self._store, self._schedule, self._verifying)
            self._child = self._children.start(__name__, job=job, nice=LOWEST, stdout=subprocess.PIPE)
            self._child.allow(_LONGEST_SECONDS)

    def _answer_of(self, child: Child) -> _Answer:
        assert child.stdout
        output, status = child.stdout.read(), child.end()
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(output, type=_Answer)
        self._not_before = steady() + _RETRY_SECONDS
        problem = f"The process that verifies ended with status {status}. It is tried again in an hour."
        return _Answer(0, LastVerify(clock.rfc3339(clock.now()), "unknown", problem))

    def _finish(self, answer: _Answer) -> None:
        """The finding is sealed before the run is recorded, so a crash in between repeats it and loses nothing."""
        now, verified = clock.now(), answer.verified
        calendar = replace(self._calendar, schedule=self._schedule, planned=now, due=answer.due)
        if verified:
            if verified.state == "tampered" and verified.problem and not answer.reported:
                verified = replace(verified, problem=self._report(verified.problem))
            calendar = replace(calendar, last_run=now, last_verify=verified)
            self._expire()
            self._judging.upkeep = now
            self._judging.hurry(now, inspect=True)
        self._calendar = calendar
        upkeep_calendar.save(self._store, calendar)

    def _report(self, problem: str) -> str:
        """Seals a failed verify and returns its message. An altered index is replaced: it could hide the finding."""
        writer, of_index = self._writer, problem.endswith(schema.ADVICE)
        problem = problem.replace(schema.ADVICE, "The ledger is intact, and the index was rebuilt from it.")
        writer.hold([faults.store_tampered("verify", _summary(problem), writer.size)])
        self._judging.alert_at(writer.size)
        writer.flush()
        if of_index:
            self._judging.discard_index()
        return problem


def next_run(schedule: str, after: int) -> int:
    """Returns the next scheduled time. APScheduler gets local time as UTC, so that the C library decides the zone."""
    from apscheduler.triggers.cron import CronTrigger

    days, hour, minute = parse_schedule(schedule)
    local = datetime.fromtimestamp(after // SECOND + 1)
    trigger = CronTrigger(day_of_week=days, hour=hour, minute=minute, timezone=UTC)
    due: datetime = trigger.get_next_fire_time(None, local.replace(tzinfo=UTC))
    return int(due.replace(tzinfo=None, fold=local.fold).timestamp()) * SECOND


def _verify(store: Store) -> LastVerify:
    from sentinel.api.verification import verify_store

    try:
        found = verify_store(store, Verify())
    except Exception as error:  # A verify that could not finish is no sign of tampering.
        return LastVerify(clock.rfc3339(clock.now()), "unknown", _brief(describe(error)))
    return LastVerify(clock.rfc3339(clock.now()), found.state, found.problem and _brief(found.problem))


def _is_reported(store: Store, problem: str) -> bool:
    """Whether an earlier verify or start-up check has reported this problem. A damaged ledger fails every day."""
    with suppress(SentinelError, msgspec.DecodeError), closing(Reader.open(store.path)) as ledger:  # then it is new
        for entry in ledger.of_kind(Kind.FINDING, newest_first=True):
            finding = decode_ruling(entry.body).finding if entry.body else None
            said = finding.summary if finding and finding.kind == "store-tampered" else None
            if said and (said == _summary(problem) or problem.startswith(said)):
                return True
    return False


def _summary(problem: str) -> str:
    return f"The scheduled verify failed. {problem}"


def _brief(text: str) -> str:
    return shorten(printable(text), _MAX_PROBLEM)


def main() -> None:
    store, schedule, verifying = read_job()
    end_with_parent()
    verified = _verify(store) if verifying else None
    reported = bool(verified and verified.problem and _is_reported(store, verified.problem))
    sys.stdout.buffer.write(msgspec.json.encode(_Answer(next_run(schedule, clock.now()), verified, reported)))


if __name__ == "__main__":
    main()
