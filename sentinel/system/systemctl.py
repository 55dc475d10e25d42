"""Asks systemd how things stand. Without systemd there is no answer."""

import os
import pwd
from contextlib import suppress
from pathlib import Path

_SECONDS = 3


def ask(*arguments: str) -> str:
    """What `systemctl` prints, whatever its exit status."""
    if not os.path.isdir("/run/systemd/system"):
        return ""
    import subprocess  # slow to import, and `status` does without it

    try:
        done = subprocess.run(
            ["systemctl", *arguments], env=session(), capture_output=True, text=True, errors="replace", timeout=_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout.strip()


def session() -> dict[str, str]:
    """Returns the environment with XDG_RUNTIME_DIR, which `systemctl --user` needs and su, sudo and cron omit."""
    with suppress(KeyError):  # an account with no entry has no manager
        own_home = os.path.realpath(pwd.getpwuid(os.getuid()).pw_dir) == os.path.realpath(Path.home())
        if own_home and os.path.isdir(runtime := f"/run/user/{os.getuid()}"):
            return {**os.environ, "XDG_RUNTIME_DIR": runtime}
    return dict(os.environ)
