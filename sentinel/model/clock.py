"""Times are whole microseconds since the Unix epoch."""

import time
from datetime import UTC, datetime, timedelta

MILLISECOND = 1_000
SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

STEADY = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)  # a clock that keeps running while the machine sleeps
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_PLAIN_EPOCH = _EPOCH.replace(tzinfo=None)
_TICK = timedelta(microseconds=1)
LAST_MOMENT = (datetime(9999, 1, 1, tzinfo=UTC) - _EPOCH) // _TICK


def now() -> int:
    return time.time_ns() // 1000


def booted() -> int:
    """When the machine started, by its clock as that is now set. Only setting the clock changes this."""
    while True:
        before, wall, after = time.clock_gettime_ns(STEADY) // 1000, now(), time.clock_gettime_ns(STEADY) // 1000
        if after - before < 100 * MILLISECOND:  # else this process was held up between the two clocks
            return wall - after


def parse_time(text: object) -> int | None:
    """Read an ISO 8601 time from an untrusted record. One without a zone is in UTC."""
    if not isinstance(text, str):
        return None
    try:
        moment = datetime.fromisoformat(text)
        value = ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH) // _TICK
    except (ValueError, OverflowError):
        return None
    return value if 0 <= value <= LAST_MOMENT else None


def rfc3339(moment: int) -> str:
    return _datetime(moment).isoformat("T", "milliseconds") + "Z"


def readable(moment: int) -> str:
    return _datetime(moment).strftime("%Y-%m-%d %H:%M:%S UTC")


def duration(span: int) -> str:
    for unit, name in ((DAY, "days"), (HOUR, "h"), (MINUTE, "min")):
        if span >= 2 * unit:
            return f"{span // unit} {name}"
    return f"{max(span, 0) // SECOND} s"


def _datetime(moment: int) -> datetime:
    """The time in UTC, without a zone, since formatting one doubles the cost."""
    return _PLAIN_EPOCH + min(max(moment, 0), LAST_MOMENT) * _TICK
