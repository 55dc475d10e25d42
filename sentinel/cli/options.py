"""The options that every command on a store takes."""

import functools
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sentinel.service.requests import Query
from sentinel.service.store import Store, default_store

if TYPE_CHECKING:
    from sentinel.service.plan import Options

PATH = click.Path(path_type=Path, readable=False)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON: one object, or one a line.")


@dataclass(frozen=True)
class Target:
    store: Store
    home: Path | None
    config: Path | None

    def read(self, query: Query) -> Iterator[Any]:
        from sentinel.service.reading import read

        if self.config:
            self.options()  # reading needs no setting, but a file that was named must not be ignored silently
        return read(self.store, query, self.home)

    def options(self, host_logs: tuple[Path, ...] = (), uid: int | None = None) -> "Options":
        from sentinel import config
        from sentinel.service.plan import Options

        return Options(self.store, config.load(self.config), self.home, host_logs, uid, os.environ)


def on_store(command: Callable[..., int | None]) -> Callable[..., int | None]:
    @click.option("--store", type=PATH, metavar="DIR", help="The store. Default: the service's, else your own.")
    @click.option("--home", type=PATH, metavar="DIR", help="The watched home. Default: the store's, else yours.")
    @click.option("--config", type=PATH, metavar="FILE", help="The settings file.")
    @functools.wraps(command)
    def with_target(store: Path | None, home: Path | None, config: Path | None, **others: Any) -> int | None:
        return command(Target(Store.at(store) if store else default_store(), home, config), **others)

    return with_target
