"""The `user` level: a `systemd --user` unit, or a LaunchAgent."""

import os
import pwd
import shlex
import sys
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import platformdirs

from sentinel import config
from sentinel.alerts import channels
from sentinel.api import actions, client
from sentinel.api.operator_key import Passphrase
from sentinel.config import installation
from sentinel.config.installation import MACOS, Installation
from sentinel.config.store import Store
from sentinel.install import replica, steps
from sentinel.install.service_managers import LABEL, plist, user_unit
from sentinel.install.steps import Step
from sentinel.ledger import earlier_runs
from sentinel.ledger.operators import enrolled_key
from sentinel.ledger.reader import Reader
from sentinel.model.errors import SentinelError
from sentinel.model.text import text_of
from sentinel.scope.plan import Options, make_plan

_UNIT = "sentinel.service"


def install(options: Options, config_path: Path | None, passphrase: Passphrase | None) -> list[Step]:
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
    _check_manager()
    settings_file = config_path.absolute() if config_path else (old and old.config_path) or config.default_path()
    bases = tuple(dict.fromkeys((*plan.bases, *(old.bases if old else ()))))
    moved = tuple(base for base in bases if base not in set(plan.folders.configured()))
    new = Installation(
        "user", plan.owner, text_of(plan.home), text_of(str(store.path)), text_of(str(settings_file)), moved
    )
    command = [sys.executable, "-P", "-m", "sentinel", "run", "--service", str(record)]
    plan_steps = [
        *steps.describe_import(plan.folders, bases, plan.owner, first=earlier is None),
        *replica.for_user(options.settings.replica, options.environ),
        steps.write_record(record, new),
    ]
    if MACOS:
        plan_steps += [
            steps.write(_unit_path(), plist("agent", LABEL, command)),
            steps.run("launchctl", "bootout", f"gui/{os.getuid()}/{LABEL}", check=False),
            steps.run("launchctl", "bootstrap", f"gui/{os.getuid()}", _unit_path()),
            steps.await_daemon(store, "sentinel run"),
        ]
    else:
        plan_steps += [
            steps.write(_unit_path(), user_unit(command)),
            _systemctl("daemon-reload"),
            _systemctl("enable", str(_unit_path())),  # by path, since systemd may not share the shell's XDG_CONFIG_HOME
            _systemctl("restart", _UNIT),
            steps.await_daemon(store, f"journalctl --user --unit {_UNIT}"),
        ]
    if not operator and passphrase:
        plan_steps.append(Step("Enrol the operator key", partial(actions.enrol, store, passphrase, reset=False)))
    elif not operator:
        plan_steps.append(Step("There is no terminal to ask for an operator passphrase. Set one with: sentinel enrol"))
    return plan_steps


def is_installed() -> bool:
    return installation.user_record().exists() or _unit_path().exists()


def uninstall(store: Store | None) -> list[Step]:
    record = installation.user_record()
    if MACOS:
        stop = [steps.run("launchctl", "bootout", f"gui/{os.getuid()}/{LABEL}", check=False)]
        return [*stop, *steps.remove(_unit_path(), record)]
    # With no session there is no manager to ask, and nothing is running.
    plan = [_systemctl("stop", _UNIT, check=False)]
    if store:
        plan.append(Step("Check that the daemon has stopped", partial(_check_stopped, store)))
    folders = dict.fromkeys((Path.home() / ".config/systemd/user", _unit_path().parent))
    files = [folder / name for folder in folders for name in (f"default.target.wants/{_UNIT}", _UNIT)]
    return [*plan, *steps.remove(*files, record), _systemctl("daemon-reload", check=False)]


def _check_stopped(store: Store) -> None:
    if (live := client.probe(store)) and live.service:
        raise SentinelError(f"systemd did not stop the daemon (pid {live.pid}). Log in directly, and uninstall again.")


def _systemctl(*arguments: str, check: bool = True) -> Step:
    argv = ("systemctl", "--user", *arguments)
    return Step(f"Run {shlex.join(argv)}", partial(steps.call, *argv, check=check, env=_session()))


def _session() -> dict[str, str]:
    """The environment, with the way to the user's manager, which su, sudo and cron leave out."""
    with suppress(KeyError):  # an account with no entry has no manager
        own_home = os.path.realpath(pwd.getpwuid(os.getuid()).pw_dir) == os.path.realpath(Path.home())
        if own_home and os.path.isdir(runtime := f"/run/user/{os.getuid()}"):
            return {**os.environ, "XDG_RUNTIME_DIR": runtime}
    return dict(os.environ)


def _unit_path() -> Path:
    if MACOS:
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
    """A daemon of another version cannot be asked whether it is the service."""
    if MACOS:
        return _unit_path().exists()
    return steps.call("systemctl", "--user", "is-active", _UNIT, check=False, env=_session()).returncode == 0


def _check_manager() -> None:
    if not MACOS and steps.call("systemctl", "--user", "show", "-pVersion", check=False, env=_session()).returncode:
        raise SentinelError(
            "systemd has no manager running for you. Log in directly, not through su or sudo, or have your own"
            " supervisor run: sentinel run"
        )
