"""The commands that `status` advises for a service, in the words of this machine's service manager."""

import shlex
from pathlib import Path

from sentinel.system.platform import HERE

LABEL = "session-sentinel"


def log_file(uid: int | None, part: str = "") -> Path:
    """Returns the log file of a launchd job, since launchd keeps no log. `uid` is None at the user level."""
    return Path.home() / f"Library/Logs/{LABEL}.log" if uid is None else Path(f"/var/log/{_label(uid, part)}.log")


def show_log(uid: int | None) -> str:
    if HERE.services == "launchd":
        return f"{'' if uid is None else 'sudo '}tail -n 20 {shlex.quote(str(log_file(uid)))}"
    return (
        "journalctl --user --unit sentinel.service"
        if uid is None
        else f"sudo journalctl -n 20 -u sentinel@{uid}.service"
    )


def restart_part(uid: int, part: str) -> str:
    """Returns the command that restarts a part of the isolated level: `sensor`, `alerts` or `replica`."""
    if HERE.services == "systemd":
        return f"sudo systemctl restart sentinel-{part}@{uid}"
    # The daemon is root there, and uploads by itself.
    return (
        "sudo sentinel replica send" if part == "replica" else f"sudo launchctl kickstart -k system/{_label(uid, part)}"
    )


def restart(uid: int | None) -> str | None:
    """Returns the command that restarts the daemon. None under launchd, where an unloaded job needs a reinstall."""
    if HERE.services == "launchd":
        return None
    return "systemctl --user restart sentinel" if uid is None else f"sudo systemctl restart sentinel@{uid}.service"


def _label(uid: int, part: str) -> str:
    return f"{LABEL}.{uid}.{part}" if part else f"{LABEL}.{uid}"
