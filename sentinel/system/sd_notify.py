"""Tells systemd that the daemon is ready, and that its main loop is still coming round: sd_notify(3)."""

import os
import socket
import time
from contextlib import suppress


class Notifier:
    def __init__(self) -> None:
        # Taken out of the environment, so that no child can speak for the daemon.
        address = os.environ.pop("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        limit = os.environ.pop("WATCHDOG_USEC", "")
        self.interval = int(limit) / 4e6 if address and limit.isdecimal() else None
        self._last = 0.0

    def ready(self) -> None:
        self._say(b"READY=1")

    def stopping(self) -> None:
        self._say(b"STOPPING=1")

    def alive(self) -> None:
        if self.interval and time.monotonic() - self._last >= self.interval:
            self._last = time.monotonic()
            self._say(b"WATCHDOG=1")

    def _say(self, state: bytes) -> None:
        if self._address:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as connection, suppress(OSError):  # systemd is gone
                connection.sendto(state, socket.MSG_DONTWAIT, self._address)
