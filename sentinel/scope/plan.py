"""Settles what a run or a scan will watch, from its options, the settings and what the store remembers."""

import glob
import os
import pwd
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice, takewhile
from pathlib import Path

from sentinel.agents.other import Other
from sentinel.agents.registry import AGENTS, agent_of_process
from sentinel.config import SensorChoice, Settings, read_text
from sentinel.config.installation import Installation
from sentinel.config.paths import names_home
from sentinel.config.store import Store
from sentinel.ledger import earlier_runs
from sentinel.mirror.roots import Root
from sentinel.model.errors import SentinelError
from sentinel.model.runs import Base, Started
from sentinel.model.text import path_of
from sentinel.scope.folders import Folders, possible_in
from sentinel.scope.moved_folders import present

MAX_HOMES = 2000


@dataclass(frozen=True)
class Options:
    store: Store
    settings: Settings = field(default_factory=Settings)
    home: Path | None = None
    host_logs: tuple[Path, ...] = ()
    uid: int | None = None
    environ: Mapping[str, str] = field(default_factory=dict)
    installation: Installation | None = None  # if it runs as that service
    settings_file: Path | None = None  # where the settings are, or would be
    sensor: SensorChoice = "off"  # for the daemon to start by itself
    homes: str | None = None  # a pattern that matches many homes, in the place of `home`
    rules_folder: Path | None = None


@dataclass(frozen=True)
class Plan:
    home: str
    owner: int
    folders: Folders
    bases: tuple[Base, ...]
    host_logs: tuple[Path, ...]
    host_uid: int | None
    in_use: bool  # its owner's processes on this machine are the ones that use it
    notes: tuple[str, ...]
    homes: str | None = None

    @property
    def is_own_home(self) -> bool:
        """Whether it is its owner's home on this machine, and not a copy."""
        return not self.homes and _account_home(self.owner) == self.home


@dataclass(frozen=True)
class Homes:
    """Many homes in one store, such as an evaluation's containers. Their common folder stands for the home."""

    pattern: str
    top: str
    paths: tuple[str, ...]
    owner: int

    @classmethod
    def matching(cls, given: str) -> "Homes":
        parts = Path(os.path.expanduser(given)).parts
        fixed = list(takewhile(lambda part: glob.escape(part) == part, parts))
        top = os.path.realpath(Path(*fixed))
        pattern = os.path.join(glob.escape(top), *parts[len(fixed) :])
        paths = sorted(islice(filter(os.path.isdir, glob.iglob(pattern, recursive=True)), MAX_HOMES + 1))
        if not paths:
            raise SentinelError(f"No folder matches {pattern}.")
        if len(paths) > MAX_HOMES:
            raise SentinelError(f"More than {MAX_HOMES:,} folders match {pattern}, which is the limit of one store.")
        owners = {os.stat(path).st_uid: path for path in paths}
        if len(owners) > 1:
            first, second, *_ = owners.values()
            raise SentinelError(f"{first} and {second} have different owners. Give each owner's homes their own store.")
        return cls(pattern, top, tuple(paths), next(iter(owners)))

    def bases(self, folders: Folders) -> Iterator[Base]:
        for home in self.paths:
            for agent in AGENTS.values():
                if agent.folder and os.path.isdir(folder := os.path.join(home, agent.folder)):
                    yield folders.base(agent, folder)
            yield from (folders.base(*each) for each in present(possible_in(home)))


def make_plan(options: Options, earlier: Started | None, *, live: bool) -> Plan:
    pattern = options.homes or (path_of(earlier.homes) if earlier and earlier.homes else None)
    many = Homes.matching(pattern) if pattern else None
    earlier_runs.check_home(earlier, given := Path(many.top) if many and options.homes else options.home)
    home = os.path.realpath(given or (path_of(earlier.home) if earlier else Path.home()))
    try:
        owner = many.owner if many else os.stat(home).st_uid
        if not os.path.isdir(home):
            raise SentinelError(f"The home {home} is not a folder.")
    except OSError as error:
        raise SentinelError(f"Cannot watch the home {home}: {error.strerror}.") from None
    if options.installation and owner != options.installation.uid:
        raise SentinelError(f"The home {home} no longer belongs to uid {options.installation.uid}.")
    folders = Folders(home, options.settings, owner, is_copy=bool(many) or _account_home(owner) != home)
    folders.were_excluded = tuple(map(path_of, earlier.excluded)) if earlier else ()
    recorded = options.installation.bases if options.installation else tuple(many.bases(folders) if many else ())
    bases = tuple(dict.fromkeys((*_bases(folders, options.environ, earlier), *recorded)))
    # An isolated store is another account's, so it is never sealed, and a link towards it must not stop a start.
    if options.store.isolated_for is None:
        _check_outside(options.store, map(folders.root, bases))
    configured = options.settings.host_log
    configured = folders.absolute(configured) if configured and names_home(configured) else configured
    host_logs = options.host_logs or ((Path(configured),) if configured else ())
    uid, notes = options.uid, ()
    if uid is None and earlier and earlier.host_uid is not None:
        uid = earlier.host_uid
    elif uid is None and host_logs:
        uid, notes = (owner, ()) if live else host_uid(home, owner, host_logs)  # type: ignore[assignment]
    account = _account_home(owner)
    in_use = account == home or (account is None and options.uid is None) or (live and owner != 0)
    return Plan(home, owner, folders, bases, host_logs, uid, in_use and not many, notes, many.pattern if many else None)


def host_uid(home: str, owner: int, logs: Sequence[Path]) -> tuple[int, tuple[str, ...]]:
    """The watched user's id in the host logs, with a note if that was a choice. A copy has lost its true owner."""
    if _account_home(owner) == home:
        return owner, ()
    for above in Path(home).parents:
        if above != Path("/") and (passwd := above / "etc/passwd").is_file():
            inside = "/" + str(Path(home).relative_to(above))
            for fields in (line.split(":") for line in read_text(passwd).split("\n")):
                if len(fields) > 5 and fields[5].rstrip("/") == inside and fields[2].isdecimal():
                    return int(fields[2]), (f"The watched user is uid {fields[2]} ({fields[0]}), as {passwd} says.",)
    from sentinel.host.logs import users_who_ran  # few have a host log, and its readers would stay in memory

    users = users_who_ran(logs, lambda exe, argv: agent_of_process(exe, argv) is not None)
    if len(users) == 1:
        (uid,) = users
        return uid, (f"The watched user is taken to be uid {uid}, the only one in the host log who ran an agent.",)
    if users and owner not in users:
        raise SentinelError(
            f"Several users ran an agent (uids {', '.join(map(str, sorted(users)))}). Choose with --uid."
        )
    return owner, (f"The watched user is taken to be uid {owner}, the home's owner. If it was another, give --uid.",)


def _check_outside(store: Store, roots: Iterable[Root]) -> None:
    for root in roots:
        watched = [os.path.realpath(root.path_of(name)) for name in root.tops]
        if any(Path(os.path.realpath(store.path)).is_relative_to(folder) for folder in watched):
            raise SentinelError(f"The store cannot lie in {root.folder}, which is watched. Name another with --store.")


def _bases(folders: Folders, environ: Mapping[str, str], earlier: Started | None) -> tuple[Base, ...]:
    bases = list(folders.configured())
    own_home = os.path.realpath(environ.get("HOME", "/"))
    if own_home == folders.home:
        folders.expect(environ)
    for base in folders.named_by(environ, AGENTS.values(), os.getcwd()):
        # An investigator's own profile is not part of the home under study.
        inside = not base.path.startswith("/")
        if inside or own_home == folders.home:
            bases.append(base)
    # A folder that held sessions stays watched, also by a service that inherits no shell's variables.
    if earlier:
        bases += [base for base in earlier.bases if base.agent != Other.name and os.path.isdir(folders.folder_of(base))]
    return tuple(dict.fromkeys(bases))


def _account_home(uid: int) -> str | None:
    try:
        return os.path.realpath(pwd.getpwuid(uid).pw_dir)
    except KeyError:
        return None
