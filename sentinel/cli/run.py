import logging
import os
from pathlib import Path

import click

from sentinel.cli.options import PATH, Target, on_store
from sentinel.model.text import printable


class _Escaping(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return f"sentinel: {printable(record.getMessage())}"


@click.command()
@click.option("--host-log", type=PATH, metavar="PATH", help="A Linux audit log to follow, or its folder.")
@on_store
def run(target: Target, host_log: Path | None) -> None:
    """Watch and seal, in the foreground, until SIGTERM."""
    from sentinel.service import daemon

    handler = logging.StreamHandler()
    handler.setFormatter(_Escaping())
    logging.getLogger().addHandler(handler)
    logging.getLogger("sentinel").setLevel(logging.INFO)
    os.umask(0o077)
    daemon.run(target.options((host_log,) if host_log else ()))
