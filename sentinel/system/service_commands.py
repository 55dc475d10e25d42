"""The commands that `status` advises for a service, in the words of this machine's service manager."""

import shlex
from pathlib import Path

from sentinel.system.platform import HERE

LABEL = "session-sentinel"


def log_file(uid: int | None, part: str = "") -> Path:
    """Of a launchd job, since launchd keeps none. `uid` is None at the user level."""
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
    """Of the isolated level: `sensor`, `alerts` or `replica`."""
    if HERE.services == "systemd":
        return f"sudo systemctl restart sentinel-{part}@{uid}"
    # The daemon is root there, and uploads by itself.
    return (
        "sudo sentinel replica send" if part == "replica" else f"sudo launchctl kickstart -k system/{_label(uid, part)}"
    )


def restart(uid: int | None) -> str | None:
    """None where only installing again will do: `kickstart` fails on a job that was unloaded."""
    if HERE.services == "launchd":
        return None
    return "systemctl --user restart sentinel" if uid is None else f"sudo systemctl restart sentinel@{uid}.service"


def _label(uid: int, part: str) -> str:
    return f"{LABEL}.{uid}.{part}" if part else f"{LABEL}.{uid}"
