"""When the machine's clock was set, by the boot time that each of Sentinel's starts, heartbeats and stops records."""

import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from sentinel.model.clock import MINUTE
from sentinel.model.runs import Started, decode_run_record

_SMALLEST = MINUTE


@dataclass(frozen=True)
class Step:
    size: int  # negative if the clock was set back
    before: int  # its last reading before the step
    booted: int  # the boot time after the step, which identifies it


def steps(db: sqlite3.Connection, now: int, booted_now: int) -> list[Step]:
    """Oldest first. No clock runs through a reboot, so across one only a step back shows."""
    readings: list[tuple[str, int, int]] = []
    boot = ""
    for time, body in db.execute("SELECT time, body FROM runs ORDER BY entry"):
        record = decode_run_record(body)
        boot = record.boot if isinstance(record, Started) else boot
        if record.booted is not None:
            readings.append((boot, time, record.booted))
    found = []
    for (old_boot, time, old), (new_boot, _, new) in pairwise([*readings, (boot, now, booted_now)]):
        size = new - old if new_boot == old_boot else min(new - time, 0)
        if abs(size) >= _SMALLEST:
            found.append(Step(size, time, new))
    return found


def since(all_steps: Sequence[Step], time: int, now: int) -> list[Step]:
    """The steps that came after the clock read that time, newest first."""
    found, end = [], now
    for step in reversed(all_steps):
        if step.before + step.size <= time <= end:
            break
        found.append(step)
        # Nothing says when the step came, so the clock may have run on from its last reading.
        end = max(step.before, end - step.size)
    return found
