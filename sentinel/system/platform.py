"""All that differs between Linux and macOS. No other module asks which of them it runs on."""

import errno
import socket
import struct
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

_SOL_LOCAL, _LOCAL_PEERCRED, _LOCAL_PEERPID = 0, 1, 2  # macOS, from <sys/un.h>


@dataclass(frozen=True, kw_only=True)
class Platform:
    services: Literal["systemd", "launchd"]
    log: Literal["journald", "unified"]
    notifications: Literal["dbus", "osascript"]
    # FSEvents reports a write only when the file is closed, and cannot watch a folder without all that is below it.
    file_events: Literal["inotify", "fsevents"]
    process_events: Literal["kernel", "eslogger"]
    has_proc: bool
    forks_safely: bool  # macOS's own libraries may crash in a fork that runs on without an exec
    has_display_variables: bool  # which say whether there is a desktop
    ignores_case: bool
    asks_consent: bool  # before a program may read certain folders
    stores: Path
    run: Path
    managed_settings: Path  # where agents look for those of the whole machine
    system_python: str | None
    listen_backlog: int
    limits_command: str


LINUX = Platform(
    services="systemd",
    log="journald",
    notifications="dbus",
    file_events="inotify",
    process_events="kernel",
    has_proc=True,
    forks_safely=True,
    has_display_variables=True,
    ignores_case=False,
    asks_consent=False,
    stores=Path("/var/lib/sentinel"),
    run=Path("/run/sentinel"),
    managed_settings=Path("/etc"),
    system_python="/usr/bin/python3",
    listen_backlog=4096,
    limits_command="prlimit --pid {pid}",
)
MACOS = Platform(
    services="launchd",
    log="unified",
    notifications="osascript",
    file_events="fsevents",
    process_events="eslogger",
    has_proc=False,
    forks_safely=False,
    has_display_variables=False,
    ignores_case=True,
    asks_consent=True,
    stores=Path("/var/db/sentinel"),
    run=Path("/var/db/sentinel-run"),  # /var/run is emptied at boot, and launchd needs the folders of its sockets
    managed_settings=Path("/Library/Application Support"),
    system_python=None,  # it may be a stub that opens a dialog
    listen_backlog=128,
    limits_command="launchctl limit",
)
HERE = MACOS if sys.platform == "darwin" else LINUX


def peer_of(connection: socket.socket) -> tuple[int, int]:
    """The pid and uid that connected to a Unix socket, or made the pair.

    macOS gives the pid that last used the other end, and forgets it when that end is closed. The pid is then 0.
    """
    if hasattr(socket, "SO_PEERCRED"):
        pid, uid, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        return pid, uid
    _, uid = struct.unpack_from("II", connection.getsockopt(_SOL_LOCAL, _LOCAL_PEERCRED, 76))  # struct xucred
    try:
        return connection.getsockopt(_SOL_LOCAL, _LOCAL_PEERPID), uid
    except OSError as error:
        if error.errno != errno.ENOTCONN:
            raise
        return 0, uid


def managed_folder(in_etc: str, in_library: str) -> Path:
    return HERE.managed_settings / (in_etc if HERE.managed_settings == LINUX.managed_settings else in_library)
