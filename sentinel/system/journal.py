"""Writes to the system's log, and reads back: journald on Linux, the unified log on macOS."""

import json
import shutil
import signal
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

from sentinel.system.platform import HERE

SOCKET = "/run/systemd/journal/socket"
CRITICAL, WARNING, INFO = 2, 4, 6
_MARK = "sentinel-fields "
_SPANS = ("1d", "30d")
_STRETCH_MICROSECONDS = 600_000_000
_PATH = "/usr/bin:/bin:/run/current-system/sw/bin"  # the caller's PATH may begin with a folder that the agent writes


def write(message: str, priority: int, fields: Mapping[str, str]) -> None:
    """Writes one message to the system's log without blocking. Raises OSError if it cannot."""
    if HERE.log == "unified":
        import syslog

        # The unified log keeps nothing below NOTICE on disk, and has no fields.
        syslog.syslog(min(priority, syslog.LOG_NOTICE), f"{_MARK}{json.dumps({'MESSAGE': message, **fields})}")
        return
    every = {"MESSAGE": message, "PRIORITY": str(priority), "SYSLOG_IDENTIFIER": "sentinel", **fields}
    # The length-prefixed form of systemd.io/JOURNAL_NATIVE_PROTOCOL, in which no value can begin another field.
    encoded = {name.encode(): value.encode("utf-8", "backslashreplace") for name, value in every.items()}
    datagram = b"".join(b"%s\n%s%s\n" % (name, len(v).to_bytes(8, "little"), v) for name, v in encoded.items())
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as connection:
        connection.sendto(datagram, socket.MSG_DONTWAIT, SOCKET)


def read(
    field: str, value: str, wanted: str, uid: int, unit: str | None, seconds: float, failed: Callable[[str], None]
) -> Iterator[tuple[str, str]]:
    """Yields the writer and the field `wanted` of each log line whose `field` has that value.

    A writer is one process within one stretch of ten minutes. Its pid alone would not do, since pids are used again.

    Anyone can write to the log. Only lines that the system attributes to that uid or that unit are given.
    `failed` is told why, if a search of the unified log was refused or took more than `seconds`.
    """
    if HERE.log == "unified":
        predicate = f'eventMessage BEGINSWITH "{_MARK}" AND eventMessage CONTAINS "{value}"'
        # It prints the oldest first, so the last day is asked for by itself, in case the time runs out.
        searches = (["log", "show", "--style", "ndjson", "--last", span, "--predicate", predicate] for span in _SPANS)
        for row in (row for search in searches for row in _rows(search, seconds, failed)):
            with suppress(ValueError, AttributeError):  # somebody else's line
                fields = json.loads(str(row.get("eventMessage")).removeprefix(_MARK))
                if fields.get(field) == value and row.get("userID", uid) == uid:
                    minutes = str(row.get("timestamp"))[: len("2000-01-01 00:0")]
                    yield f"{row.get('bootUUID')} {row.get('processID')} {minutes}", str(fields.get(wanted))
        return
    matches = [f"{field}={value}", f"_UID={uid}", *(["+", f"{field}={value}", f"_SYSTEMD_UNIT={unit}"] if unit else [])]
    search = ["journalctl", "--quiet", "--output=json", f"--output-fields={wanted},_PID", *matches]
    for row in _rows(search, seconds, lambda _: None):  # it also fails where it merely has nothing
        if isinstance(text := row.get(wanted), str):
            stretch = int(str(row.get("__REALTIME_TIMESTAMP", 0))) // _STRETCH_MICROSECONDS
            yield f"{row.get('_BOOT_ID')} {row.get('_PID')} {stretch}", text


def _rows(command: list[str], seconds: float, failed: Callable[[str], None]) -> Iterator[dict[str, object]]:
    """Yields the JSON lines that a log search prints, or nothing if the log is missing or may not be read."""
    if not (path := shutil.which(command[0], path=_PATH)):
        return
    import subprocess  # slow to import, and `status` does without it

    with subprocess.Popen([path, *command[1:]], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env={}) as process:
        limit = threading.Timer(seconds, process.kill)
        limit.daemon = True
        limit.start()
        try:
            for line in process.stdout or ():
                with suppress(ValueError):  # cut short by the limit
                    if isinstance(row := json.loads(line), dict):
                        yield row
            if status := process.wait():
                refusal = f"`{command[0]}` exited with {status}; only an administrator may read it"
                failed(f"the search took over {seconds:g} s" if status == -signal.SIGKILL else refusal)
        finally:
            limit.cancel()
