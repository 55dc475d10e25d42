"""`sentinel memory`."""

import click

from sentinel.cli.groups import LazyGroup

_JOBS = {
    "Check and guard": "init check guard",
    "History": "log restore watch",
    "Review": "propose list review approve reject",
    "Skills": "skills pin unpin",
    "Deliver to agents": "recall mcp hook export",
}
_MODULES = {
    "history": "log restore watch",
    "review": "propose list approve reject",
    "pins": "pin unpin",
    "delivery": "recall mcp hook export",
}


@click.group(cls=LazyGroup, package=__name__, jobs=_JOBS, modules=_MODULES)
def memory() -> None:
    """Check, guard and review what agents remember."""
