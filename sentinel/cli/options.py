"""The options that every command on a store takes."""

import functools
import os
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from sentinel.api.requests import Identify, OnSkills, Query
from sentinel.config import installation
from sentinel.config.installation import Installation
from sentinel.config.store import Store
from sentinel.ledger import earlier_runs
from sentinel.model.text import path_of

if TYPE_CHECKING:
    from sentinel.config import Settings
    from sentinel.model.bundle import VerifiedBundle
    from sentinel.scope.plan import Options

PATH = click.Path(path_type=Path, readable=False)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON: one object, or one a line.")


Command = Callable[..., int | None]


@dataclass(frozen=True)
class Target:
    """The store that a command is about."""

    place: "Place"
    store: Store
    installation: Installation | None
    bundle: "VerifiedBundle | None" = None  # set if the store was unpacked from a bundle

    def read(self, query: Query) -> Iterator[Any]:
        from sentinel.api.queries import read

        if self.place.config:
            self.settings()  # reading needs no setting, but a file that was named must not be ignored silently
        if self.installation and self.place.home:
            earlier_runs.check_home(self.installation, self.place.home)
        if isinstance(query, OnSkills):
            query = msgspec.structs.replace(query, settings=msgspec.json.encode(self.settings().skills))
        return read(self.store, query, self.place.home)

    def check_place(self) -> None:
        """Refuses a wrong --home or --config, for the commands that bypass `read` and its checks."""
        if self.place.home or self.place.config:
            next(self.read(Identify()))

    def settings(self) -> "Settings":
        from sentinel import config

        if self.place.config or not self.installation:
            return config.load(self.place.config)
        own = self.installation.config_path
        shut_out = self.store.private and not self.place.service
        return config.load(own) if own and not shut_out and os.path.lexists(own) else config.Settings()

    @property
    def settings_file(self) -> Path:
        from sentinel import config

        own = self.installation.config_path if self.installation else None
        return (self.place.config or own or config.default_path()).absolute()

    @property
    def rules_folder(self) -> Path:
        return self.settings_file.parent / "rules"

    def options(self, host_logs: tuple[Path, ...] = (), uid: int | None = None) -> "Options":
        from sentinel.scope.plan import Options

        service = self.installation if self.place.service else None
        home = self.place.home or (Path(path_of(self.installation.home)) if self.installation else None)
        file, rules = self.settings_file, self.rules_folder
        return Options(self.store, self.settings(), home, host_logs, uid, os.environ, service, file, rules_folder=rules)


@dataclass(frozen=True)
class Place:
    """The --store, --home, --config and --service options, as they were given."""

    store: Path | None
    home: Path | None
    config: Path | None
    service: Path | None

    def target(self) -> Target:
        if self.service:
            found = installation.load(self.service)
            return Target(self, found.store, found)
        return Target(self, *installation.locate(self.store, self.home))

    def arguments(self) -> tuple[str, ...]:
        given = {"--store": self.store, "--config": self.config, "--service": self.service}
        return tuple(f"{name}={path.absolute()}" for name, path in given.items() if path)

    def suffix(self) -> str:
        """Returns what to add to a suggested command, so that it works on the same store."""
        return "".join(f" {shlex.quote(each)}" for each in self.arguments())


def read_checkpoint(path: Path | None) -> str | None:
    """Reads a saved checkpoint. Its signature covers one final line feed, which an editor may have changed."""
    from sentinel.config import read_text

    return read_text(path).strip() + "\n" if path else None


def placed(command: Command) -> Command:
    """Adds the options of a `Place`, and passes that as the first argument."""

    @click.option("--store", type=PATH, metavar="DIR", help="The store. Default: the service's, else your own.")
    @click.option("--home", type=PATH, metavar="DIR", help="The watched home. Default: the store's, else yours.")
    @click.option("--config", type=PATH, metavar="FILE", help="The settings file.")
    @click.option("--service", type=PATH, hidden=True)
    @functools.wraps(command)
    def with_place(
        store: Path | None, home: Path | None, config: Path | None, service: Path | None, **others: Any
    ) -> int | None:
        return command(Place(store, home, config, service), **others)

    return with_place


def on_store(command: Command) -> Command:
    """Like `placed`, but finds the store and passes a `Target`."""

    @functools.wraps(command)
    def with_target(place: Place, **others: Any) -> int | None:
        return command(place.target(), **others)

    return placed(with_target)
