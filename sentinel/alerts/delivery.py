"""Delivers whatever each channel has not had yet. An alert is recorded only once it has gone, so none is lost."""

import fcntl
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from sentinel.alerts.channels import Channel, Unavailable
from sentinel.alerts.message import Alert, compose, digest, outage
from sentinel.alerts.progress import REMINDER_TIME, Progress, Sent, progress_in
from sentinel.model import clock
from sentinel.model.errors import SentinelError, describe
from sentinel.model.findings import LOSSES, Severity
from sentinel.model.views import AlertView, FindingView
from sentinel.system.safe_files import write_durably

_SETTLE_TIME = 4 * clock.SECOND
_FOR_PEOPLE = 3  # alerts at once, after which the rest are merged into one
_FOR_MACHINES = 500  # after which the rest wait for the next delivery


def deliver(
    pending: Callable[[], Sequence[AlertView]],
    channels: Mapping[str, Channel],
    folder: Path,
    now: Callable[[], int] = clock.now,
    *,
    prune: bool = False,
    failing: bool = False,
) -> list[str]:
    """Sends each channel its waiting alerts, and returns any problems. `failing`: the daemon cannot seal or judge."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        incidents: Sequence[AlertView] | None = None
        failures = []
        try:
            incidents = _settled(pending, now) if channels else []
        except Exception as error:
            if not failing:
                raise
            failures.append(describe(error))  # this error may be the outage itself, which is still announced
        for name, channel in channels.items():
            path = folder / f"{name}.json"
            before = progress_in(path)
            after = _deliver(incidents, channel, before, now(), failing)
            if after != before:
                with suppress(OSError):  # a full disk must not silence the other channels; this one repeats itself
                    write_durably(path, msgspec.json.encode(after), 0o600)
            if after.problem:
                failures.append(f"An alert could not be sent by {name}: {after.problem}.")
        for path in folder.glob("*-*.json") if prune else ():
            if path.stem not in channels:  # a URL that has left the settings
                path.unlink()
        return failures


def _settled(pending: Callable[[], Sequence[AlertView]], now: Callable[[], int]) -> Sequence[AlertView]:
    """Returns the pending alerts, after a short wait if a rule has just matched, so that any harm joins its alert."""
    incidents = pending()
    attempts = (about.findings[0] for about in incidents if all(map(_is_attempt, about.findings)))
    age = min((abs(now() - (clock.parse_time(each.raised) or 0)) for each in attempts), default=_SETTLE_TIME)
    if age >= _SETTLE_TIME:
        return incidents
    time.sleep((_SETTLE_TIME - age) / clock.SECOND)
    return pending()


def _is_attempt(finding: FindingView) -> bool:
    return finding.kind == "rule-match" and finding.severity is Severity.WARNING


def _deliver(
    incidents: Sequence[AlertView] | None, channel: Channel, before: Progress, now: int, failing: bool
) -> Progress:
    """Sends what is due on a channel. Progress is kept by finding, so a grown or merged incident is still known."""
    current = {_key(finding) for about in incidents or () for finding in about.findings}
    sent = {key: record for key, record in before.sent.items() if key in current or incidents is None}
    due = []
    for about in sorted(incidents or (), key=lambda about: (-about.incident.severity.rank, about.incident.id)):
        told = [sent[key] for key in map(_key, about.findings) if key in sent]
        wanted = about.incident.severity.rank >= channel.least.rank or about.findings[0].drill
        if wanted and (not told or _is_worse(about, sent, now)):
            due.append(compose(about, update=bool(told)))
        elif told:  # Growth soon after an alert is part of what that told of, and is never sent later.
            sent |= _records(about, max(record.time for record in told))
    last_outage, left = before.outage, len(due)
    outage_due = failing and (last_outage is None or abs(now - last_outage) >= REMINDER_TIME)
    try:
        if outage_due:
            channel.send(outage())
            last_outage, outage_due = now, False
        for batch in _batches(due, channel):
            channel.send(batch[0] if len(batch) == 1 else digest(batch))
            left -= len(batch)
            for alert in batch:
                sent |= _records(alert.about, now) if alert.about else {}
    except SentinelError as error:
        return Progress(sent, None if isinstance(error, Unavailable) else str(error), left + outage_due, last_outage)
    return Progress(sent, None, left, last_outage)


def _is_worse(about: AlertView, sent: Mapping[str, Sent], now: int) -> bool:
    """Whether the incident got graver, turned from attempt to loss, or is still growing long after its last alert."""
    known = [finding for finding in about.findings if _key(finding) in sent]
    told = [sent[_key(finding)] for finding in known]
    if all(map(_is_attempt, known)) and any(finding.kind in LOSSES for finding in about.findings):
        return True
    if about.incident.severity.rank > max(record.severity.rank for record in told):
        return True
    grown = len(about.findings) > len(told) or sum(each.count for each in about.findings) > sum(r.count for r in told)
    return grown and not about.findings[0].drill and abs(now - max(record.time for record in told)) >= REMINDER_TIME


def _batches(due: list[Alert], channel: Channel) -> list[list[Alert]]:
    if not channel.for_people:
        return [[alert] for alert in due[:_FOR_MACHINES]]
    return [*([alert] for alert in due[:_FOR_PEOPLE]), *filter(None, [due[_FOR_PEOPLE:]])]


def _records(about: AlertView, when: int) -> dict[str, Sent]:
    return {_key(finding): Sent(about.incident.severity, finding.count, when) for finding in about.findings}


def _key(finding: FindingView) -> str:
    return f"{finding.id}@{finding.raised}"
