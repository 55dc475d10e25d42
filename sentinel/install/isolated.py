"""The `isolated` level: a root-owned program, an account of its own, and one instance for each watched user."""

import os
import pwd
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from sentinel import config
from sentinel.agents.registry import AGENTS
from sentinel.alerts import channels
from sentinel.api import actions
from sentinel.api.queries import read
from sentinel.api.requests import Identify
from sentinel.config import installation
from sentinel.config.installation import ETC, OPERATOR_KEYS, PROGRAM, RUN, STORES, Installation
from sentinel.config.store import Store
from sentinel.install import connecting, replica, steps, watched_user
from sentinel.install.program import LAUNCHER, Program, within_reach
from sentinel.install.promotion import promote
from sentinel.install.service_managers import Launchd, Systemd
from sentinel.install.steps import Step
from sentinel.model.errors import SentinelError
from sentinel.model.text import path_of, text_of
from sentinel.scope.folders import Folders
from sentinel.system import service_commands
from sentinel.system.platform import HERE
from sentinel.system.safe_files import write_durably

COMMAND = Path("/usr/local/bin/sentinel")
_SENDER_STATE = (Path(f"{STORES}-alerts"), Path(f"{STORES}-replica"))
_NO_SETTINGS = b"# Sentinel's settings for this user. After a change: sudo sentinel install --isolated\n"


def obstacle() -> str | None:
    """Why no service can be installed here."""
    if HERE.services == "launchd" or os.path.isdir("/run/systemd/system"):
        return None
    return "The isolated level needs systemd, and this machine was not started by it."


def install(account: pwd.struct_passwd, home: Path | None, settings_file: Path | None, *, connect: bool) -> list[Step]:
    uid, record = account.pw_uid, installation.isolated_record(account.pw_uid)
    manager = _manager(account)
    for path in (PROGRAM, ETC, STORES, *manager.folders):
        if weak := within_reach(path):
            raise SentinelError(f"{weak} can be changed by somebody other than root, so {path} would not be safe.")
    old = installation.load(record) if record.exists() else None
    real_home = os.path.realpath(home or (path_of(old.home) if old else account.pw_dir))
    if not os.path.isdir(real_home) or os.stat(real_home).st_uid != uid:
        raise SentinelError(f"{real_home} is not a folder of {account.pw_name}'s. Name their home with --home.")
    environ = watched_user.environment_of(account)
    before = watched_user.user_level(account, environ)
    own_settings = record.with_name("config.toml")
    if before.config and not (old or settings_file):
        raise SentinelError(
            f"An agent can write the settings in {before.config}, so they are not adopted unseen. Read them, then name"
            " them with --config, or move them away."
        )
    readable = own_settings if os.access(own_settings, os.R_OK) else None
    text = config.read_text(source) if (source := settings_file or readable) else ""
    settings = config.parse(text, source or own_settings)
    channels.check(settings.alerts)
    folders = Folders(real_home, settings)
    named = folders.named_by(environ, AGENTS.values(), os.getcwd())
    moved = tuple(dict.fromkeys((*named, *before.bases, *(old.bases if old else ()))))
    new = Installation(
        "isolated",
        uid,
        text_of(real_home),
        str(STORES / str(uid)),
        str(own_settings),
        moved,
        desktop=settings.alerts.desktop,
        desktop_severity=settings.alerts.least_severity.desktop,
        sensor=settings.sensor,
    )
    fresh = not old and not os.path.exists(new.store.ledger)
    program = Program.running()

    plan = steps.describe_import(folders, {*folders.configured(), *moved}, uid, first=fresh and not before.store)
    plan.append(Step(f"Copy the program to {program.folder}, to run under {program.interpreter}", program.copy))
    if not os.path.lexists(COMMAND):
        plan.append(Step(f"Link {COMMAND} to that copy", _link_command))
    plan += manager.create_account()
    plan.append(Step(f"Keep the store in {new.store.path}", partial(_make_store, new.store, manager.account)))
    if before.installed:
        plan.append(Step("Remove the user-level service", partial(_uninstall_as, account, environ)))
    if before.store and fresh:
        text_step = f"Carry over the store at {before.store}, and go on in a new log with a new key"
        plan.append(Step(text_step, partial(_promote, account, manager.account, Path(path_of(before.store)), new)))
    elif before.store and not old:
        plan.append(Step(f"An isolated store exists, so the one at {before.store} stays apart. Read it with --store"))
    if settings_file or not own_settings.exists():
        content = text.encode() or _NO_SETTINGS
        plan.append(Step(f"Write {own_settings}", partial(_write_settings, own_settings, content, manager.account)))
    plan += replica.for_isolated(settings.replica, uid, manager.account, new_settings=settings_file is not None)
    others = [each for each in installation.isolated_ones() if each.uid != uid]
    if connect:
        user = replace(connecting.User.of(new, environ), bases=(*folders.configured(), *moved))
        plan += connecting.connect_machine([user, *(connecting.User.of(each, {}) for each in others)])
    plan += [
        steps.write_record(record, new),
        *manager.start(new, [each.uid for each in others]),
        steps.await_daemon(new.store, service_commands.show_log(uid)),
    ]
    plan.append(Step("Enrol the operator key, which only root can read", partial(_enrol, new.store)))
    return plan + steps.remove(*(each for each in PROGRAM.glob("*-*") if each != program.folder))


def uninstall(account: pwd.struct_passwd) -> list[Step]:
    uid, manager = account.pw_uid, _manager(account)
    users = {each.uid: connecting.User.of(each, {}) for each in installation.isolated_ones()}
    leaving = users.pop(uid)
    last = not users
    store = STORES / str(uid)
    plan = [*manager.stop(last=last), Step(f"Keep the store in {store}, for root alone", partial(_give_to_root, store))]
    plan += [
        *connecting.disconnect_machine(leaving, list(users.values())),
        *manager.remove_account(),
        *steps.remove(
            RUN / str(uid), *(each / str(uid) for each in _SENDER_STATE), ETC / str(uid), OPERATOR_KEYS / f"{uid}.key"
        ),
    ]
    if last:
        ours = [COMMAND] if COMMAND.is_symlink() and COMMAND.readlink() == LAUNCHER else []
        plan += steps.remove(*ours, RUN, Path(f"{RUN}-sensor"), Path(f"{RUN}-witness"), *_SENDER_STATE, ETC, PROGRAM)
    return plan


def _manager(account: pwd.struct_passwd) -> Launchd | Systemd:
    return Launchd(account) if HERE.services == "launchd" else Systemd(account)


def _link_command() -> None:
    COMMAND.parent.mkdir(parents=True, exist_ok=True)
    COMMAND.symlink_to(LAUNCHER)


def _make_store(store: Store, name: str) -> None:
    STORES.mkdir(mode=0o755, parents=True, exist_ok=True)
    store.path.mkdir(mode=0o700, exist_ok=True)
    if store.path.stat().st_uid == 0:  # new, or left by `uninstall`
        _hand_over(store.path, pwd.getpwnam(name))


def _give_to_root(store: Path) -> None:
    """Hands the store to root, since the service account's uid is about to be free for anyone."""
    with suppress(FileNotFoundError):  # there never was one
        _hand_over(store, pwd.getpwuid(0))


def _hand_over(folder: Path, account: pwd.struct_passwd) -> None:
    shutil.rmtree(folder / "scratch", ignore_errors=True)
    for path in (*folder.rglob("*"), folder):
        os.chown(path, account.pw_uid, account.pw_gid, follow_symlinks=False)


def _uninstall_as(account: pwd.struct_passwd, environ: Mapping[str, str]) -> None:
    options = steps.as_account(account)
    options["env"] |= watched_user.xdg_of(environ)
    steps.call(LAUNCHER, "uninstall", **options)


def _promote(account: pwd.struct_passwd, service: str, old: Path, new: Installation) -> None:
    promote(account, pwd.getpwnam(service), old, new.store.path, path_of(new.home))


def _write_settings(path: Path, content: bytes, name: str) -> None:
    """Writes the settings so that the watched user cannot read them, since alert URLs hold tokens."""
    path.parent.mkdir(parents=True, exist_ok=True)
    OPERATOR_KEYS.mkdir(mode=0o700, exist_ok=True)  # now, since the unit can hide only what exists when it starts
    write_durably(path, content, 0o640, pwd.getpwnam(name).pw_gid)


def _enrol(store: Store) -> None:
    if not actions.is_roots_key(store, next(read(store, Identify())).operator):
        actions.enrol(store, lambda _: "", reset=True, installing=True)
