"""The units of systemd and the jobs of launchd, and the steps that start and stop the isolated level's."""

import grp
import os
import plistlib
import pwd
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from sentinel.config import installation
from sentinel.config.installation import Installation
from sentinel.install import launchctl, steps
from sentinel.install.program import PYTHON
from sentinel.install.steps import Step
from sentinel.system.service_commands import LABEL, log_file
from sentinel.witness.address import HOOK_SOCKET, OTLP_SOCKET, Address

_SYSTEM, _USER = Path("/etc/systemd/system"), Path("/etc/systemd/user")
_UNITS = (
    _SYSTEM / "sentinel@.service",
    _SYSTEM / "sentinel@.socket",
    _SYSTEM / "sentinel-export@.socket",
    _SYSTEM / "sentinel-lookup@.socket",
    _SYSTEM / "sentinel-lookup@.service",
    _SYSTEM / "sentinel-sensor@.service",
    _SYSTEM / "sentinel-alerts@.service",
    _SYSTEM / "sentinel-alerts@.path",
    _SYSTEM / "sentinel-replica@.service",
    _SYSTEM / "sentinel-replica@.path",
    _USER / "sentinel-desktop.service",
    _USER / "sentinel-desktop.path",
)
_DAEMONS, _AGENTS = Path("/Library/LaunchDaemons"), Path("/Library/LaunchAgents")
_LONGEST_ADDRESS = 104


class Systemd:
    folders = (_SYSTEM, _USER)

    def __init__(self, user: pwd.struct_passwd) -> None:
        self._user = user
        self.account = f"sentinel-{user.pw_uid}"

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
        port = Address.isolated(new.uid).port
        return [
            *(steps.write(path, steps.shipped(f"systemd/{path.name}")) for path in _UNITS),
            steps.write(_port_folder(new.uid) / "port.conf", b"[Socket]\nListenStream=127.0.0.1:%d\n" % port),
            steps.run("systemctl", "unmask", *wanted, *_sockets(new.uid)),
            steps.run("systemctl", "unmask", "--runtime", *wanted, *_sockets(new.uid)),
            steps.run("systemctl", "daemon-reload"),
            *([] if sensor in wanted else [steps.run("systemctl", "disable", "--now", sensor)]),
            steps.run("systemctl", "enable", *wanted, *_sockets(new.uid)),
            steps.run("systemctl", "try-restart", "sentinel-lookup@*.service"),
            steps.run("systemctl", "restart", *wanted),
            *(steps.run("systemctl", "try-restart", *_instances(uid)) for uid in others),
            steps.run("systemctl", "--global", "enable", "sentinel-desktop.path"),
            Step("Start desktop alerts in the user's session, if there is one", partial(self._in_session, "restart")),
        ]

    def stop(self, *, last: bool) -> list[Step]:
        uid = self._user.pw_uid
        plan = [
            Step("Stop desktop alerts in the user's session", partial(self._in_session, "stop")),
            steps.run("systemctl", "disable", "--now", *_sockets(uid), check=False),
            # The daemon goes first, while its last alert can still be sent.
            steps.run("systemctl", "stop", f"sentinel@{uid}.service", check=False),
            steps.run("systemctl", "disable", "--now", *_instances(uid), check=False),
            *steps.remove(_port_folder(uid)),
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

    def __init__(self, user: pwd.struct_passwd) -> None:
        self._uid = user.pw_uid

    def create_account(self) -> list[Step]:
        return []

    def remove_account(self) -> list[Step]:
        return []

    def start(self, new: Installation, others: Sequence[int]) -> list[Step]:
        folders = (Address.isolated(new.uid).socket.parent, new.alert_trigger.parent)
        plan = [Step(f"Make {each}", partial(each.mkdir, 0o755, parents=True, exist_ok=True)) for each in folders]
        for domain, label, path, content in self.jobs(new):
            plan += [steps.write(path, content), *launchctl.load(domain, label, path, needs_login=domain != "system")]
        return plan + [steps.run("launchctl", "kickstart", "-k", f"system/{LABEL}.{uid}") for uid in others]

    def stop(self, *, last: bool) -> list[Step]:
        plan = []
        for domain, label, path, _ in self.jobs(installation.load(installation.isolated_record(self._uid))):
            plan += [launchctl.unload(domain, label), *steps.remove(path)]
        return plan + steps.remove(*(log_file(self._uid, part) for part in ("", "alerts", "sensor")))

    def jobs(self, new: Installation) -> list[tuple[str, str, Path, bytes]]:
        """Returns the domain, label, path and content of each launchd job."""
        jobs = []
        for domain, folder, suffix, template, arguments in (
            ("system", _DAEMONS, "", "daemon", ["run"]),
            ("system", _DAEMONS, ".alerts", "alerts", ["notify", "--via", "urls"]),
            (f"gui/{new.uid}", _AGENTS, ".desktop", "alerts", ["notify", "--via", "desktop"]),
        ):
            label, record = f"{LABEL}.{new.uid}{suffix}", installation.isolated_record(new.uid)
            command = [str(PYTHON), "-I", "-m", "sentinel", *arguments, "--service", str(record)]
            watch, address = (new.alert_trigger, None) if suffix else (None, Address.isolated(new.uid))
            log = log_file(new.uid, suffix[1:]) if domain == "system" else None
            content = plist(template, label, command, watch, address, log)
            jobs.append((domain, label, folder / f"{label}.plist", content))
        if new.sensor != "off":
            label, command = f"{LABEL}.{new.uid}.sensor", [str(PYTHON), "-I", "-m", "sentinel.host.sensor"]
            content = plist(
                "daemon", label, [*command, str(installation.isolated_record(new.uid))], log=log_file(new.uid, "sensor")
            )
            jobs.insert(0, ("system", label, _DAEMONS / f"{label}.plist", content))
        return jobs


def _instances(uid: int) -> list[str]:
    paths = [f"sentinel-{name}@{uid}.path" for name in ("alerts", "replica")]
    return [f"sentinel-sensor@{uid}.service", *paths, f"sentinel@{uid}.service"]


def _sockets(uid: int) -> list[str]:
    return [f"sentinel{name}@{uid}.socket" for name in ("", "-export", "-lookup")]


def _port_folder(uid: int) -> Path:
    return _SYSTEM / f"sentinel-export@{uid}.socket.d"


def user_unit(command: Sequence[str], name: str = "sentinel.service") -> bytes:
    return steps.shipped(f"systemd/{name}").replace(b"@COMMAND@", b" ".join(map(_quoted, command)))


def user_sockets(address: Address) -> dict[str, bytes]:
    """Returns the socket units by name. If systemd cannot take the socket's path, the daemon binds it itself."""
    places = {"sentinel-export.socket": f"127.0.0.1:{address.port}"}
    if len(os.fsencode(address.socket)) < _LONGEST_ADDRESS and str(address.socket).isprintable():
        places["sentinel.socket"] = str(address.socket).replace("%", "%%")
    return {
        name: steps.shipped(f"systemd/{name}").replace(b"@ADDRESS@", each.encode()) for name, each in places.items()
    }


def plist(
    name: str,
    label: str,
    command: Sequence[str],
    watch: Path | None = None,
    address: Address | None = None,
    log: Path | None = None,
) -> bytes:
    job = plistlib.loads(steps.shipped(f"launchd/{name}.plist")) | {"Label": label, "ProgramArguments": list(command)}
    if log:
        job["StandardErrorPath"] = str(log)
    if address:
        job["Sockets"] = {
            HOOK_SOCKET: {"SockPathName": str(address.socket), "SockPathMode": 0o666 if address.lookup else 0o600},
            OTLP_SOCKET: {"SockNodeName": "127.0.0.1", "SockServiceName": str(address.port), "SockFamily": "IPv4"},
        }
    return plistlib.dumps(job | ({"WatchPaths": [str(watch)]} if watch else {}))


def _quoted(word: str) -> bytes:
    """Quotes a word by systemd.syntax(7). Specifiers and variables are expanded inside quotes too."""
    raw = word.encode("utf-8", "surrogateescape").replace(b"%", b"%%").replace(b"$", b"$$")
    plain = (bytes([byte]) if byte >= 0x20 and byte not in b'"\\' else b"\\x%02x" % byte for byte in raw)
    return b'"' + b"".join(plain) + b'"'
