"""The keeper of a private auditd, with rules that match the scratch uid and nothing else.

Arguments: the log to write, then the folders whose changes are logged. With no folder it loads no rule, and leaves that
to Sentinel's sensor.
"""

import pwd
import re
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.rig.keeper import keep
from tests.rig.layout import SYSTEM_PATH, USER
from tests.rig.waiting import wait_for

SYSCALLS_BY_KEY = {
    "sentinel_exec": "execve,execveat",
    "sentinel_fork": "clone,clone3,fork,vfork",
    "sentinel_exit": "exit_group",
}
FILE_KEY = "sentinel_file"
BACKLOG = 8192

CONFIG = """\
log_file = {log}
log_format = ENRICHED
flush = INCREMENTAL_ASYNC
freq = 50
max_log_file = 500
max_log_file_action = IGNORE
space_left = 75
space_left_action = IGNORE
admin_space_left = 50
admin_space_left_action = IGNORE
plugin_dir = {log.parent}/plugins
"""


def idle():
    """Whether the kernel's audit system can be reached, and nobody else is using it."""
    try:
        status = _status()
        return not status["enabled"] and not status["pid"] and _auditctl("-l").strip() == "No rules"
    except (FileNotFoundError, subprocess.CalledProcessError):
        return False


@contextmanager
def _recording(log, folders):
    if not idle():
        raise RuntimeError("the audit system is in use")
    before = _status()
    (log.parent / "plugins").mkdir(parents=True)
    (log.parent / "auditd.conf").write_text(CONFIG.format(log=log))
    uid = pwd.getpwnam(USER).pw_uid
    rules = [["-S", calls, "-k", key] for key, calls in SYSCALLS_BY_KEY.items() if folders]
    rules += [["-F", f"dir={folder}", "-F", "perm=wa", "-k", FILE_KEY] for folder in folders]

    with ExitStack() as undo:  # Each step is undone even if undoing another fails.
        undo.callback(_auditctl, "-e", "0")
        undo.callback(_auditctl, "-b", str(before["backlog_limit"]))
        daemon = undo.enter_context(subprocess.Popen(["auditd", "-n", "-c", log.parent], stdout=sys.stderr))
        undo.callback(daemon.terminate)
        wait_for(lambda: _status()["pid"] == daemon.pid and _status()["enabled"], "auditd to start")
        _auditctl("-b", str(BACKLOG))
        undo.callback(wait_for, lambda: _status()["backlog"] == 0, "auditd to catch up")
        for key in (*SYSCALLS_BY_KEY, FILE_KEY, f"sentinel_sensor_{uid}"):
            undo.callback(_auditctl, "-D", "-k", key)
        for rule in rules:
            _auditctl("-a", "always,exit", "-F", "arch=b64", "-F", f"uid={uid}", *rule)
        yield
    if _status()["lost"] != before["lost"]:
        raise RuntimeError("the kernel dropped audit records")


def _status():
    return {name: int(value) for name, value in re.findall(r"^(\w+) (\d+)", _auditctl("-s"), re.MULTILINE)}


def _auditctl(*arguments):
    return subprocess.check_output(["auditctl", *arguments], env={"PATH": SYSTEM_PATH}, text=True)


if __name__ == "__main__":
    keep(_recording(Path(sys.argv[1]), sys.argv[2:]))
