"""Delivers whatever each channel has not had yet. An alert is recorded only once it has gone, so none is lost."""

import fcntl
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from sentinel.alerts.channels import Channel, Unavailable
from sentinel.alerts.message import compose, outage
from sentinel.alerts.progress import REMINDER_TIME, Progress, Sent, progress_in
from sentinel.model import clock
from sentinel.model.errors import SentinelError, describe
from sentinel.model.views import FindingView
from sentinel.system.safe_files import write_durably


def deliver(
    pending: Callable[[], Sequence[FindingView]],
    channels: Mapping[str, Channel],
    folder: Path,
    now: Callable[[], int] = clock.now,
    *,
    prune: bool = False,
    failing: bool = False,
) -> list[str]:
    """Returns what went wrong. `failing`: the daemon cannot seal or judge."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        findings: Sequence[FindingView] | None = None
        failures = []
        try:
            findings = pending() if channels else []
        except Exception as error:
            if not failing:
                raise
            failures.append(describe(error))  # the outage may be just that, and is still told of
        for name, send in channels.items():
            path = folder / f"{name}.json"
            before = progress_in(path)
            after = _deliver(findings, send, before, now(), failing)
            if after != before:
                with suppress(OSError):  # a full disk must not silence the other channels; this one repeats itself
                    write_durably(path, msgspec.json.encode(after), 0o600)
            if after.problem:
                failures.append(f"An alert could not be sent by {name}: {after.problem}.")
        for path in folder.glob("*-*.json") if prune else ():
            if path.stem not in channels:  # a URL that has left the settings
                path.unlink()
        return failures


def _deliver(
    findings: Sequence[FindingView] | None, send: Channel, before: Progress, now: int, failing: bool
) -> Progress:
    by_key = {f"{finding.id}@{finding.raised}": finding for finding in findings or ()}
    sent = {key: record for key, record in before.sent.items() if key in by_key or findings is None}
    due = {key: finding for key, finding in by_key.items() if _is_due(finding, sent.get(key), now)}
    told = before.outage
    outage_due = failing and (told is None or abs(now - told) >= REMINDER_TIME)
    try:
        if outage_due:
            send(outage())
            told, outage_due = now, False
        if due:
            send(compose(list(due.values())))
    except SentinelError as error:
        return Progress(sent, None if isinstance(error, Unavailable) else str(error), len(due) + outage_due, told)
    return Progress(
        sent | {key: Sent(finding.severity, finding.count, now) for key, finding in due.items()}, outage=told
    )


def _is_due(finding: FindingView, sent: Sent | None, now: int) -> bool:
    if sent is None or finding.severity.rank > sent.severity.rank:
        return True
    return finding.count > sent.count and not finding.drill and abs(now - sent.time) >= REMINDER_TIME
