"""What the isolated level asks of systemd, and of launchd."""

import grp
import os
import pwd
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from sentinel.config import installation
from sentinel.config.installation import Installation
from sentinel.install import steps, units
from sentinel.install.program import PYTHON
from sentinel.install.steps import Step
from sentinel.model.errors import SentinelError

_SYSTEM, _USER = Path("/etc/systemd/system"), Path("/etc/systemd/user")
_UNITS = (
    *(_SYSTEM / name for name in ("sentinel@.service", "sentinel-sensor@.service")),
    *(_SYSTEM / name for name in ("sentinel-alerts@.service", "sentinel-alerts@.path")),
    *(_SYSTEM / name for name in ("sentinel-replica@.service", "sentinel-replica@.path")),
    *(_USER / name for name in ("sentinel-desktop.service", "sentinel-desktop.path")),
)
_DAEMONS, _AGENTS = Path("/Library/LaunchDaemons"), Path("/Library/LaunchAgents")


class Systemd:
    folders = (_SYSTEM, _USER)

    def __init__(self, user: pwd.struct_passwd) -> None:
        self._user = user
        self.account = f"sentinel-{user.pw_uid}"
        self.log_command = f"sudo journalctl --unit sentinel@{user.pw_uid}"

    def check(self) -> None:
        if not os.path.isdir("/run/systemd/system"):
            raise SentinelError("The isolated level needs systemd, and this machine was not started by it.")

    def create_account(self) -> list[Step]:
        if self._has_account():
            return []
        options = ("--system", "--user-group", "--no-create-home", "--home-dir", "/nonexistent")
        return [steps.run("useradd", *options, "--shell", "/usr/sbin/nologin", self.account)]

    def remove_account(self) -> list[Step]:
        def act() -> None:
            steps.call("userdel", self.account)
            if self.account in {group.gr_name for group in grp.getgrall()}:
                steps.call("groupdel", self.account)

        return [Step(f"Remove the account {self.account}", act)] if self._has_account() else []

    def start(self, new: Installation, others: Sequence[int]) -> list[Step]:
        """The other instances are restarted too, since they share the program."""
        sensor, *rest = _instances(new.uid)
        wanted = rest if new.sensor == "off" else [sensor, *rest]
        return [
            *(steps.write(path, steps.shipped(f"systemd/{path.name}")) for path in _UNITS),
            steps.run("systemctl", "daemon-reload"),
            *([] if sensor in wanted else [steps.run("systemctl", "disable", "--now", sensor)]),
            steps.run("systemctl", "enable", *wanted),
            steps.run("systemctl", "restart", *wanted),
            *(steps.run("systemctl", "try-restart", *_instances(uid)) for uid in others),
            steps.run("systemctl", "--global", "enable", "sentinel-desktop.path"),
            Step("Start desktop alerts in the user's session, if there is one", partial(self._in_session, "restart")),
        ]

    def stop(self, *, last: bool) -> list[Step]:
        uid = self._user.pw_uid
        plan = [
            Step("Stop desktop alerts in the user's session", partial(self._in_session, "stop")),
            steps.run("systemctl", "disable", "--now", *_instances(uid), check=False),
            steps.run(
                "systemctl", "stop", f"sentinel-alerts@{uid}.service", f"sentinel-replica@{uid}.service", check=False
            ),
        ]
        if last:
            plan += steps.remove(_USER / "default.target.wants/sentinel-desktop.path", *_UNITS)
        return [*plan, steps.run("systemctl", "daemon-reload")]

    def _in_session(self, verb: str) -> None:
        for arguments in (["daemon-reload"], [verb, "sentinel-desktop.path", "sentinel-desktop.service"]):
            steps.call("systemctl", "--user", "--no-block", *arguments, check=False, **steps.as_account(self._user))

    def _has_account(self) -> bool:
        try:
            return bool(pwd.getpwnam(self.account))
        except KeyError:
            return False


class Launchd:
    folders = (_DAEMONS, _AGENTS)
    account = "root"
    log_command = "sudo sentinel run"

    def __init__(self, user: pwd.struct_passwd) -> None:
        self._uid = user.pw_uid

    def check(self) -> None:
        """launchd is always there."""

    def create_account(self) -> list[Step]:
        return []

    def remove_account(self) -> list[Step]:
        return []

    def start(self, new: Installation, others: Sequence[int]) -> list[Step]:
        plan = []
        for domain, label, path, content in self.jobs(new):
            plan += [steps.write(path, content), steps.run("launchctl", "bootout", f"{domain}/{label}", check=False)]
            plan.append(steps.run("launchctl", "bootstrap", domain, path, check=domain == "system"))
        return plan + [steps.run("launchctl", "kickstart", "-k", f"system/{units.LABEL}.{uid}") for uid in others]

    def stop(self, *, last: bool) -> list[Step]:
        plan = []
        for domain, label, path, _ in self.jobs(installation.load(installation.isolated_record(self._uid))):
            plan += [steps.run("launchctl", "bootout", f"{domain}/{label}", check=False), *steps.remove(path)]
        return plan

    def jobs(self, new: Installation) -> list[tuple[str, str, Path, bytes]]:
        """The domain, label, path and content of each."""
        jobs = []
        for domain, folder, suffix, template, arguments in (
            ("system", _DAEMONS, "", "daemon", ["run"]),
            ("system", _DAEMONS, ".alerts", "alerts", ["notify", "--via", "urls"]),
            (f"gui/{new.uid}", _AGENTS, ".desktop", "alerts", ["notify", "--via", "desktop"]),
        ):
            label, record = f"{units.LABEL}.{new.uid}{suffix}", installation.isolated_record(new.uid)
            command = [str(PYTHON), "-I", "-m", "sentinel", *arguments, "--service", str(record)]
            content = units.plist(template, label, command, new.bell if suffix else None)
            jobs.append((domain, label, folder / f"{label}.plist", content))
        if new.sensor != "off":
            label, command = f"{units.LABEL}.{new.uid}.sensor", [str(PYTHON), "-I", "-m", "sentinel.host.sensor"]
            content = units.plist("daemon", label, [*command, str(installation.isolated_record(new.uid))])
            jobs.insert(0, ("system", label, _DAEMONS / f"{label}.plist", content))
        return jobs


def _instances(uid: int) -> list[str]:
    bells = [f"sentinel-{name}@{uid}.path" for name in ("alerts", "replica")]
    return [f"sentinel-sensor@{uid}.service", *bells, f"sentinel@{uid}.service"]
