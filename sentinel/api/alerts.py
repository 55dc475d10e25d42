"""Sends the alerts that are waiting: for the daemon's child, and for `sentinel notify`."""

import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from sentinel.alerts import channels, delivery, heartbeat, progress
from sentinel.api import client
from sentinel.api.queries import read
from sentinel.api.requests import Alerts
from sentinel.config import AlertSettings
from sentinel.config.store import Store
from sentinel.model import clock
from sentinel.model.errors import SentinelError

_RESTART_SECONDS = 10


def send_waiting(
    store: Store, ways: Collection[str], settings: AlertSettings, home: Path | None = None, *, down: bool = False
) -> list[str]:
    """Returns what went wrong. `down`: the daemon has died, and cannot say so itself."""
    began, failing, live = clock.now(), down, None
    with suppress(SentinelError):  # reading the findings meets the same error, and reports it
        failing = bool((live := client.probe(store)) and live.failures) or down
    problems = delivery.deliver(
        lambda: list(read(store, Alerts(), home)),
        channels.channels(ways, settings),
        folder := progress.folder_for(store, ways),
        prune="urls" in ways,
        failing=failing,
    )
    if store.private and "urls" in ways:
        progress.note_round(folder, began)
    if "desktop" in ways and not settings.desktop:
        (folder / "desktop.json").unlink(missing_ok=True)  # or `status` would go on naming its last failure
    if "urls" in ways and live and not failing:
        problems += heartbeat.send(settings.heartbeat_url, folder)
    return problems


def comes_back(store: Store) -> bool:
    """Whether the daemon answers within the time that a restart takes."""
    deadline = time.monotonic() + _RESTART_SECONDS
    while time.monotonic() < deadline:
        with suppress(SentinelError):  # it is not that far yet
            if client.probe(store):
                return True
        time.sleep(0.5)
    return False
