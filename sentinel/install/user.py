"""The `user` level: a `systemd --user` unit, or a LaunchAgent."""

import os
import shlex
import sys
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import platformdirs

from sentinel import config
from sentinel.alerts import channels
from sentinel.api import actions, client
from sentinel.api.operator_key import Passphrase
from sentinel.config import installation
from sentinel.config.installation import Installation
from sentinel.config.store import Store
from sentinel.install import connecting, launchctl, replica, steps
from sentinel.install.service_managers import plist, user_sockets, user_unit
from sentinel.install.steps import Step
from sentinel.ledger import earlier_runs
from sentinel.ledger.operators import enrolled_key
from sentinel.ledger.reader import Reader
from sentinel.model.errors import SentinelError
from sentinel.model.text import text_of
from sentinel.scope.plan import Options, make_plan
from sentinel.system import systemctl
from sentinel.system.platform import HERE
from sentinel.system.service_commands import LABEL, log_file, show_log
from sentinel.witness.address import Address

_UNIT, _DOWN = "sentinel.service", "sentinel-down.service"
_BY_HAND = "To do without one, run `sentinel connect`, and have your own supervisor run: sentinel run"
_SOCKETS = ("sentinel.socket", "sentinel-export.socket")


def install(options: Options, config_path: Path | None, passphrase: Passphrase | None, *, connect: bool) -> list[Step]:
    store, record = options.store, installation.user_record()
    if installation.isolated_record(os.geteuid()).exists():
        raise SentinelError(
            f"You are watched at the isolated level already. To upgrade: {installation.upgrade_command()}"
        )
    old = installation.load(record) if record.exists() else None
    earlier = operator = None
    if store.ledger.exists():
        with closing(Reader.open(store.path)) as ledger:
            earlier, operator = earlier_runs.last_start(ledger), enrolled_key(ledger)
    plan = make_plan(options, earlier, live=True)
    if plan.owner != os.geteuid():
        advice = "Leave out sudo, or add --isolated." if os.geteuid() == 0 else "Each user installs it for their own."
        raise SentinelError(f"The home {plan.home} is another user's. {advice}")
    if os.geteuid() == 0 and os.environ.get("SUDO_UID", "0") != "0":
        raise SentinelError("With sudo this would watch root's home. Leave out sudo, or add --isolated.")
    channels.check(options.settings.alerts)
    _check_no_run(store)
    settings_file = config_path.absolute() if config_path else (old and old.config_path) or config.default_path()
    bases = tuple(dict.fromkeys((*plan.bases, *(old.bases if old else ()))))
    moved = tuple(base for base in bases if base not in set(plan.folders.configured()))
    new = Installation(
        "user", plan.owner, text_of(plan.home), text_of(str(store.path)), text_of(str(settings_file)), moved
    )
    program, address = [sys.executable, "-P", "-m", "sentinel"], Address.of_home(plan.home)
    command = [*program, "run", "--service", str(record)]
    user = connecting.User.of(new, options.environ)
    plan_steps = [
        *steps.describe_import(plan.folders, bases, plan.owner, first=earlier is None),
        *replica.for_user(options.settings.replica, options.environ),
        *(connecting.connect(replace(user, bases=bases)) if connect else ()),
        steps.write_record(record, new),
    ]
    if HERE.services == "launchd":
        plan_steps += [
            Step(f"Make {address.folder}", partial(address.folder.mkdir, 0o700, parents=True, exist_ok=True)),
            steps.write(_unit_path(), plist("agent", LABEL, command, address=address, log=log_file(None))),
            *launchctl.load(f"gui/{os.getuid()}", LABEL, _unit_path()),
            steps.await_daemon(store, show_log(None)),
        ]
    else:
        ways = ("--via=journal", "--via=desktop", "--via=urls")
        down = user_unit([*program, "notify", "--down", *ways, "--service", str(record)], _DOWN)
        units = {_UNIT: user_unit(command), _DOWN: down, **user_sockets(address)}
        paths = {name: _unit_path().with_name(name) for name in units}
        plan_steps += [
            *([_systemctl("unmask", "--runtime", *units), _systemctl("unmask", *units)] if old else ()),
            *(steps.write(paths[name], content) for name, content in units.items()),
            _systemctl("daemon-reload"),
            # By path, since systemd may not share the shell's XDG_CONFIG_HOME.
            _systemctl("enable", *map(str, paths.values())),
            *([_systemctl("stop", *_SOCKETS, check=False)] if old and not address.socket.exists() else ()),
            _systemctl("restart", _UNIT),
            steps.await_daemon(store, show_log(None)),
        ]
    if not operator and passphrase:
        plan_steps.append(Step("Enrol the operator key", partial(actions.enrol, store, passphrase, reset=False)))
    elif not operator:
        plan_steps.append(Step("There is no terminal to ask for an operator passphrase. Set one with: sentinel enrol"))
    return plan_steps


def is_installed() -> bool:
    return installation.user_record().exists() or _unit_path().exists()


def uninstall(service: Installation | None) -> list[Step]:
    """The daemon is stopped first, so that it does not report the hooks' removal."""
    record, store = installation.user_record(), service.store if service else None
    user = (
        connecting.User.of(service, os.environ)
        if service
        else connecting.User(Path.home(), os.geteuid(), (), os.environ)
    )
    if HERE.services == "launchd":
        stop = [launchctl.unload(f"gui/{os.getuid()}", LABEL)]
        return [*stop, *connecting.disconnect(user), *steps.remove(_unit_path(), log_file(None), record)]
    # With no session there is no manager to ask, and nothing is running.
    plan = [_systemctl("stop", *_SOCKETS, check=False), _systemctl("stop", _UNIT, _DOWN, check=False)]
    if store:
        plan.append(Step("Check that the daemon has stopped", partial(_check_stopped, store)))
    folders = dict.fromkeys((Path.home() / ".config/systemd/user", _unit_path().parent))
    links = (f"default.target.wants/{_UNIT}", *(f"sockets.target.wants/{name}" for name in _SOCKETS))
    files = [folder / name for folder in folders for name in (*links, _UNIT, _DOWN, *_SOCKETS)]
    return [
        *plan,
        *connecting.disconnect(user),
        *steps.remove(*files, record),
        _systemctl("daemon-reload", check=False),
    ]


def _check_stopped(store: Store) -> None:
    if (live := client.probe(store)) and live.service:
        raise SentinelError(f"systemd did not stop the daemon (pid {live.pid}). Log in directly, and uninstall again.")


def _systemctl(*arguments: str, check: bool = True) -> Step:
    argv = ("systemctl", "--user", *arguments)
    return Step(f"Run {shlex.join(argv)}", partial(steps.call, *argv, check=check, env=systemctl.session()))


def _unit_path() -> Path:
    if HERE.services == "launchd":
        return Path.home() / f"Library/LaunchAgents/{LABEL}.plist"
    return platformdirs.user_config_path("systemd") / "user" / _UNIT


def _check_no_run(store: Store) -> None:
    try:
        live = client.probe(store)
    except client.OtherVersion:
        if not _is_active():
            raise SentinelError("`sentinel run` is writing the store. Stop it, then install.") from None
    except SentinelError:
        pass  # a daemon that hangs is replaced like any other
    else:
        if live and not live.service:
            raise SentinelError(f"`sentinel run` (pid {live.pid}) is writing the store. Stop it, then install.")


def _is_active() -> bool:
    """Asks the service manager whether the service runs, since a daemon of another version cannot be asked."""
    if HERE.services == "launchd":
        return _unit_path().exists()
    return systemctl.ask("--user", "is-active", _UNIT) == "active"


def obstacle() -> str | None:
    """Why no service can be installed here."""
    if HERE.services == "launchd" or systemctl.ask("--user", "show", "-pVersion"):
        return None
    if os.path.isdir("/run/systemd/system"):
        return f"systemd has no manager running for you. Log in directly, not through su or sudo. {_BY_HAND}"
    return f"This machine has no service manager. {_BY_HAND}"
