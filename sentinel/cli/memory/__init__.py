"""`sentinel memory`. Each module here is one command, unless its name begins with an underscore."""

import click

from sentinel.cli.groups import LazyGroup

_JOBS = {
    "Check and guard": "check guard",
    "History": "log restore watch",
    "Review": "propose list review approve reject",
    "Skills": "skills pin unpin",
    "Deliver to agents": "recall mcp hook export",
}


@click.group(cls=LazyGroup, package=__name__, jobs=_JOBS)
def memory() -> None:
    """Check, guard and review what agents remember."""
