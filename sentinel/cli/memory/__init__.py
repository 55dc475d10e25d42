"""`sentinel memory`. Each module here is one command, unless its name begins with an underscore."""

import pkgutil

import click

from sentinel.cli.groups import LazyGroup

_NAMES = [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]


@click.group(cls=LazyGroup, package=__name__, names=_NAMES)
def memory() -> None:
    """Check, guard and review what agents remember."""
