"""Sends the alerts that are waiting: for the daemon's child, and for `sentinel notify`."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from sentinel.alerts import channels, delivery, progress
from sentinel.api import client
from sentinel.api.queries import read
from sentinel.api.requests import Alerts
from sentinel.config import AlertSettings
from sentinel.config.store import Store
from sentinel.model.errors import SentinelError


def send_waiting(store: Store, ways: Collection[str], settings: AlertSettings, home: Path | None = None) -> list[str]:
    """Returns what went wrong."""
    failing = False
    with suppress(SentinelError):  # reading the findings meets the same error, and reports it
        failing = bool((live := client.probe(store)) and live.failures)
    return delivery.deliver(
        lambda: list(read(store, Alerts(), home)),
        channels.channels(ways, settings),
        progress.folder_for(store, ways),
        prune="urls" in ways,
        failing=failing,
    )
