import logging
import os
from dataclasses import replace
from pathlib import Path
from typing import get_args

import click

from sentinel.cli.options import PATH, Target, on_store
from sentinel.cli.replica_options import replica_option, with_replica
from sentinel.config import SensorChoice
from sentinel.model.text import printable
from sentinel.redaction.random_words import redact_broadly


class _Redacting(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return f"sentinel: {redact_broadly(printable(record.getMessage()))}"


@click.command()
@click.option("--host-log", type=PATH, metavar="PATH", help="An audit or eslogger log to follow.")
@click.option(
    "--sensor",
    type=click.Choice(get_args(SensorChoice)),
    is_flag=False,
    flag_value="auto",
    default="off",
    help="Record the watched user's processes in the kernel. Needs root.",
)
@replica_option
@on_store
def run(target: Target, host_log: Path | None, sensor: SensorChoice, url: str | None) -> None:
    """Watch and seal, in the foreground, until SIGTERM."""
    from sentinel.daemon import loop

    handler = logging.StreamHandler()
    handler.setFormatter(_Redacting())
    logging.getLogger().addHandler(handler)
    logging.getLogger("sentinel").setLevel(logging.INFO)
    os.umask(0o077)
    loop.run(replace(with_replica(target, target.options((host_log,) if host_log else ()), url), sensor=sensor))
