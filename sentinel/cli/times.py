"""Times as people type them. One without a zone is local."""

import re
import warnings
from datetime import datetime, timedelta
from decimal import DecimalException

from sentinel.model.clock import DAY, HOUR, LAST_MOMENT, MINUTE, SECOND

_UNITS = {
    **dict.fromkeys(("s", "sec", "second"), SECOND),
    **dict.fromkeys(("m", "min", "minute"), MINUTE),
    **dict.fromkeys(("h", "hr", "hour"), HOUR),
    **dict.fromkeys(("d", "day"), DAY),
    **dict.fromkeys(("w", "wk", "week"), 7 * DAY),
    **dict.fromkeys(("mo", "month"), 30 * DAY),
    **dict.fromkeys(("y", "yr", "year"), 365 * DAY),
}
_AMOUNT = r"(\d{1,9}(?:\.\d+)?|an? |last )\s*([a-z]+)[\s,]*"
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_NUMERIC = re.compile(r"(\d{1,2})([/.-])(\d{1,2})(?![\d:])")
_EXAMPLES = "Try 2h, 3 days ago, yesterday, 14:30, 25 Dec or 2026-12-25 14:30."


def parse_moment(text: str, now: datetime, *, end: bool = False) -> int:
    """Returns microseconds since the epoch; with `end`, at the end of the period named. `now` is naive local time."""
    wanted = " ".join(text.lower().split())
    try:
        if (ago := _ago(wanted)) is not None:
            moment = round(now.timestamp() * SECOND) - ago
        elif epoch := re.fullmatch(r"@(\d{1,11})|(\d{10})", wanted):
            moment = int(epoch[1] or epoch[2]) * SECOND
        else:
            moment = round(_dated(wanted, now, end).timestamp() * SECOND)
    except (OverflowError, OSError):
        raise ValueError(f"`{text}` is out of range.") from None
    return min(max(moment, 0), LAST_MOMENT)


def _ago(text: str) -> int | None:
    if text == "now":
        return 0
    amounts = re.findall(_AMOUNT, rest := text.removeprefix("-").removesuffix("ago").replace(" and ", " "))
    # "ms" is no plural of "m".
    units = [_UNITS.get(unit.removesuffix("s") if len(unit) > 2 else unit, 0) for _, unit in amounts]
    if not amounts or re.sub(_AMOUNT, "", rest) or not all(units):
        return None
    counts = [float(count) if count[0].isdigit() else 1 for count, _ in amounts]
    return round(sum(count * unit for count, unit in zip(counts, units, strict=True)))


def _dated(text: str, now: datetime, end: bool) -> datetime:
    day, rest = _named_day(text, now)
    rest = re.sub(r"\bmidnight\b", "00:00", re.sub(r"\bnoon\b", "12:00", rest))
    if not day and re.fullmatch(r"\d{0,3}|\d{5,7}", rest):
        raise ValueError(f"`{text}` is not a time. {_EXAMPLES}")
    base = (day or now).replace(hour=0, minute=0, second=0, microsecond=0)
    first = _read(rest, base) if rest else base
    said = _given_fields(rest, first, base) if rest else set()
    if "day" not in said and said & {"year", "month"}:
        first = first.replace(day=1, month=first.month if "month" in said else 1)
    if not day and "year" not in said and first.timestamp() > now.timestamp() and not end:
        first = first.replace(year=first.year - 1) if "month" in said else first - timedelta(days=1)
    return _after(first, said) - timedelta(microseconds=1) if end else first


def _given_fields(text: str, found: datetime, base: datetime) -> set[str]:
    """Returns the fields that the text gives. These stay the same when it is read with other defaults."""
    year = 2008 if base.year == 2004 else 2004
    month = 1 if base.month == 3 else 3
    day = 2 if base.day == 1 else 1
    other = _read(text, datetime(year, month, day, 1, 1, 1))
    return {name for name in ("year", "month", "day", "hour", "second") if getattr(other, name) == getattr(found, name)}


def _after(moment: datetime, said: set[str]) -> datetime:
    if "hour" in said:
        fraction = moment.microsecond > 0
        return moment + (timedelta(milliseconds=1) if fraction else timedelta(seconds=1 if "second" in said else 60))
    if "day" in said or not said & {"year", "month"}:
        return moment + timedelta(days=1)
    return (moment + timedelta(days=31 if "month" in said else 366)).replace(day=1)


def _named_day(text: str, now: datetime) -> tuple[datetime | None, str]:
    word, _, rest = text.removeprefix("last ").partition(" ")
    if word in ("today", "yesterday"):
        return now - timedelta(days=1 if word == "yesterday" else 0), rest
    for number, name in enumerate(_WEEKDAYS):
        if len(word) >= 3 and name.startswith(word) and not re.search(r"[a-z]{3}|\d{4}", rest.replace("utc", "")):
            back = (now.weekday() - number) % 7
            return now - timedelta(days=7 if back == 0 and text.startswith("last ") else back), rest
    return None, text


def _read(text: str, default: datetime) -> datetime:
    from dateutil import parser

    numeric = _NUMERIC.match(text)
    if (
        numeric
        and numeric[2] != "."
        and int(numeric[1]) != int(numeric[3])
        and max(int(numeric[1]), int(numeric[3])) <= 12
    ):
        raise ValueError(f"`{text}` could have the day or the month first. Write the year first, or name the month.")
    try:
        with warnings.catch_warnings(action="error"):  # such as of a zone that it does not know
            found: datetime = parser.parse(text.upper(), default=default, dayfirst=bool(numeric and numeric[2] == "."))
            found.utcoffset()  # an offset of a day or more is refused only when it is used
    except (ValueError, Warning, DecimalException):
        raise ValueError(f"`{text}` is not a time. {_EXAMPLES}") from None
    return found
