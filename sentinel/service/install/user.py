"""The `user` level: a `systemd --user` unit, or a LaunchAgent."""

import os
import sys
from contextlib import closing
from functools import partial
from pathlib import Path

import platformdirs

from sentinel import config
from sentinel.ledger.reader import Reader
from sentinel.model.errors import SentinelError
from sentinel.model.text import text_of
from sentinel.service import acting, client, installation, runs
from sentinel.service.install import steps, units
from sentinel.service.install.steps import Step
from sentinel.service.installation import MACOS, Installation
from sentinel.service.operator_key import Passphrase
from sentinel.service.plan import Options, make_plan
from sentinel.service.requests import Live

_UNIT = "sentinel.service"


def install(options: Options, config_path: Path | None, passphrase: Passphrase | None) -> list[Step]:
    store, record = options.store, installation.user_record()
    if installation.isolated_record(os.geteuid()).exists():
        raise SentinelError(
            "You are watched at the isolated level already. To upgrade: sudo sentinel install --isolated"
        )
    old = installation.load(record) if record.exists() else None
    earlier = operator = None
    if store.ledger.exists():
        with closing(Reader.open(store.path)) as ledger:
            earlier, operator = runs.last_start(ledger), runs.operator_key(ledger)
    plan = make_plan(options, earlier, live=True)
    if plan.owner != os.geteuid():
        advice = "Leave out sudo, or add --isolated." if os.geteuid() == 0 else "Each user installs it for their own."
        raise SentinelError(f"The home {plan.home} is another user's. {advice}")
    if os.geteuid() == 0 and os.environ.get("SUDO_UID", "0") != "0":
        raise SentinelError("With sudo this would watch root's home. Leave out sudo, or add --isolated.")
    _check_manager(client.probe(store))
    settings_file = config_path.absolute() if config_path else (old and old.config_path) or config.default_path()
    bases = tuple(dict.fromkeys((*plan.bases, *(old.bases if old else ()))))
    moved = tuple(base for base in bases if base not in set(plan.folders.configured()))
    new = Installation(
        "user", plan.owner, text_of(plan.home), text_of(str(store.path)), text_of(str(settings_file)), moved
    )
    command = [sys.executable, "-P", "-m", "sentinel", "run", "--service", str(record)]
    plan_steps = [
        *steps.describe_import(plan.folders, bases, plan.owner, first=earlier is None),
        steps.write_record(record, new),
    ]
    if MACOS:
        plan_steps += [
            steps.write(_unit_path(), units.plist("agent", units.LABEL, command)),
            steps.run("launchctl", "bootout", f"gui/{os.getuid()}/{units.LABEL}", check=False),
            steps.run("launchctl", "bootstrap", f"gui/{os.getuid()}", _unit_path()),
            steps.await_daemon(store, "sentinel run"),
        ]
    else:
        plan_steps += [
            steps.write(_unit_path(), units.user_unit(command)),
            steps.run("systemctl", "--user", "daemon-reload"),
            steps.run("systemctl", "--user", "enable", _UNIT),
            steps.run("systemctl", "--user", "restart", _UNIT),
            steps.await_daemon(store, f"journalctl --user --unit {_UNIT}"),
        ]
    if not operator and passphrase:
        plan_steps.append(Step("Enrol the operator key", partial(acting.enrol, store, passphrase, reset=False)))
    elif not operator:
        plan_steps.append(Step("There is no terminal to ask for an operator passphrase. Set one with: sentinel enrol"))
    return plan_steps


def is_installed() -> bool:
    return installation.user_record().exists() or _unit_path().exists()


def uninstall() -> list[Step]:
    record = installation.user_record()
    if MACOS:
        stop = [steps.run("launchctl", "bootout", f"gui/{os.getuid()}/{units.LABEL}", check=False)]
        return [*stop, *steps.remove(_unit_path(), record)]
    # With no session there is no manager to ask, and nothing is running.
    stop = [steps.run("systemctl", "--user", "stop", _UNIT, check=False)]
    wanted = _unit_path().parent / "default.target.wants" / _UNIT
    return [
        *stop,
        *steps.remove(wanted, _unit_path(), record),
        steps.run("systemctl", "--user", "daemon-reload", check=False),
    ]


def _unit_path() -> Path:
    if MACOS:
        return Path.home() / f"Library/LaunchAgents/{units.LABEL}.plist"
    return platformdirs.user_config_path("systemd") / "user" / _UNIT


def _check_manager(live: Live | None) -> None:
    if live and not live.service:
        raise SentinelError(f"`sentinel run` (pid {live.pid}) is writing the store. Stop it, then install.")
    if not MACOS and steps.call("systemctl", "--user", "show", "--property=Version", check=False).returncode:
        raise SentinelError(
            "systemd has no manager running for you. Log in directly, not through su or sudo, or have your own"
            " supervisor run: sentinel run"
        )
