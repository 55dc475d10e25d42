"""The channels that deliver alerts. Each raises SentinelError if the alert was not delivered."""

import html
import logging
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from typing import TYPE_CHECKING

from sentinel.alerts.message import Alert
from sentinel.alerts.ocsf import ocsf_event
from sentinel.config import AlertSettings
from sentinel.model.errors import SentinelError
from sentinel.model.findings import Severity
from sentinel.system import journal
from sentinel.system.platform import HERE

if TYPE_CHECKING:
    from apprise import Apprise

_LEAST = re.compile(r"(?<=[?&])least_severity=([^&]*)&?")
_WEBHOOKS = ("json://", "jsons://")
_PRIORITY = {Severity.CRITICAL: journal.CRITICAL, Severity.WARNING: journal.WARNING, Severity.INFO: journal.INFO}
_NOTIFICATIONS = ("org.freedesktop.Notifications", "/org/freedesktop/Notifications", "org.freedesktop.Notifications")
_OSASCRIPT = "/usr/bin/osascript"
_SECONDS = 20


class Unavailable(SentinelError):
    """The channel is not available at present, as with no desktop. That is no fault, and the alert waits."""


@dataclass(frozen=True)
class Channel:
    send: Callable[[Alert], None]
    least: Severity = Severity.INFO
    for_people: bool = True  # a flood of alerts is merged for people; a machine gets every incident


def channels(wanted: Collection[str], settings: AlertSettings) -> dict[str, Channel]:
    """Returns the wanted channels, under names that are safe to show, since a URL holds a token."""
    least = settings.least_severity
    found = {
        "journal": Channel(_journal, least.journal),
        "stderr": Channel(_stderr),
        "desktop": Channel(_notification_center if HERE.notifications == "osascript" else _desktop, least.desktop),
    }
    found = {name: each for name, each in found.items() if name in wanted and (name != "desktop" or settings.desktop)}
    for given in settings.urls if "urls" in wanted else ():
        url, own = _without_severity(given)
        name = f"{url.partition(':')[0][:20]}-{sha256(url.encode()).hexdigest()[:8]}"
        # A mistyped severity must not keep alerts from anyone. `check` refuses it.
        severity = Severity(own) if own in list(Severity) else least.urls
        found[name] = Channel(partial(_apprise, url), severity, not url.lower().startswith(_WEBHOOKS))
    return found


def _without_severity(url: str) -> tuple[str, str | None]:
    """Splits a `least_severity` option from the URL, so that adding one does not make it a new channel."""
    return (_LEAST.sub("", url).rstrip("?&"), match[1].lower()) if (match := _LEAST.search(url)) else (url, None)


def check(settings: AlertSettings) -> None:
    """Refuses a URL that could never be sent to, while somebody is there to be told."""
    for number, (url, least) in enumerate(map(_without_severity, settings.urls), 1):
        try:
            if least not in (None, *Severity):
                raise SentinelError(f"`least_severity` must be one of {', '.join(Severity)}")
            _sender(url)
        except SentinelError as error:
            raise SentinelError(f"Bad setting: URL {number} of `alerts.urls`: {error}.") from None


def _journal(alert: Alert) -> None:
    try:
        journal.write(f"{alert.title}\n{alert.body}", _PRIORITY[alert.severity], {"SENTINEL_ALERT": alert.severity})
    except OSError as error:
        raise SentinelError(f"the system's log refused it: {error.strerror}") from None


def _stderr(alert: Alert) -> None:
    print(f"sentinel: {alert.title}. " + alert.body.replace("\n", " "), file=sys.stderr)


def _notification_center(alert: Alert) -> None:
    script = ("on run argv", "display notification (item 2 of argv) with title (item 1 of argv)", "end run")
    command = [_OSASCRIPT, *(part for line in script for part in ("-e", line)), "--", alert.title, alert.body]
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=_SECONDS)
    except subprocess.TimeoutExpired:
        raise SentinelError(f"osascript did not answer in {_SECONDS} s") from None
    except OSError as error:
        raise SentinelError(f"osascript cannot be run ({error.strerror})") from None
    if done.returncode:
        raise SentinelError(f"osascript failed ({' '.join(done.stderr.split())[:200] or done.returncode})")


def _desktop(alert: Alert) -> None:
    if not shutil.which("busctl") or not any(map(os.environ.get, ("DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR"))):
        raise Unavailable("there is no desktop")
    urgency = "2" if alert.severity is Severity.CRITICAL else "1"
    message = ["Sentinel", "0", "dialog-warning", alert.title, html.escape(alert.body, quote=False)]
    hints = ["1", "urgency", "y", urgency]
    if failure := _ask_bus("call", *_NOTIFICATIONS, "Notify", "susssasa{sv}i", *message, "0", *hints, "-1"):
        # Over SSH, or before a login, there is a bus and nothing on it that shows notifications.
        if _ask_bus("status", _NOTIFICATIONS[0]):
            raise Unavailable("no desktop is showing notifications")
        raise SentinelError(f"busctl failed ({failure})")


def _ask_bus(*words: str) -> str | None:
    """Runs busctl, and returns what went wrong, or None on success."""
    command = ["busctl", "--user", "--", *words]
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=_SECONDS)
    except subprocess.TimeoutExpired:
        return f"no answer in {_SECONDS} s"
    except OSError as error:
        return str(error)
    return " ".join(done.stderr.split())[:200] or str(done.returncode) if done.returncode else None


def _sender(url: str) -> "Apprise":
    try:
        import apprise
    except ImportError:
        raise SentinelError("apprise is missing; install Sentinel with its `alerts` extra") from None
    logging.getLogger("apprise").disabled = True  # it would log the URL
    sender = apprise.Apprise()
    if not sender.add(url):
        raise SentinelError("apprise does not understand that URL")
    return sender


def _apprise(url: str, alert: Alert) -> None:
    sender = _sender(url)
    import apprise

    kinds = {Severity.CRITICAL: apprise.NotifyType.FAILURE, Severity.WARNING: apprise.NotifyType.WARNING}
    kind = kinds.get(alert.severity, apprise.NotifyType.INFO)
    for webhook in sender if url.lower().startswith(_WEBHOOKS) else ():
        # Apprise adds these to its own fields, of which `message` is OCSF's too. The URL's own additions win.
        webhook.payload_extras = ocsf_event(alert) | webhook.payload_extras  # type: ignore[attr-defined]
    if not sender.notify(alert.body, alert.title, kind, body_format=apprise.NotifyFormat.TEXT):
        raise SentinelError("the service did not accept it")
