"""The children that talk to the network: one delivers alerts, and one uploads to the replica."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from sentinel import config
from sentinel.config import Settings
from sentinel.config.store import Store
from sentinel.model.errors import describe
from sentinel.model.text import printable
from sentinel.redaction.random_words import redact_broadly
from sentinel.scope.plan import Options
from sentinel.system.children import Child, Children, read_job


def start_delivery(children: Children, options: Options, ways: Sequence[str]) -> Child:
    return children.start(__name__, "alerts", *ways, job=(options.store, options.settings_file, options.settings))


def start_upload(children: Children, options: Options) -> Child:
    """Starts the uploader. It writes any failure to its progress file, from which the daemon logs it once."""
    job = options.store, options.settings_file, options.settings
    return children.start(__name__, "replica", job=job, stderr=subprocess.DEVNULL)


def _send(arguments: Sequence[str], store: Store, file: Path | None, at_start: Settings) -> list[str]:
    """Returns what went wrong. The settings are read again, so that a wrong URL or key is mended with no restart."""
    settings = config.load(file) if file and os.path.lexists(file) else at_start
    if arguments[0] == "alerts":
        from sentinel.api.alerts import send_waiting

        return send_waiting(store, arguments[1:], settings.alerts)
    from sentinel.api import uploader

    uploader.send(store, replace(settings.replica, url=at_start.replica.url, name=at_start.replica.name))
    return []


def main() -> None:
    store, file, at_start = read_job()
    try:
        problems = _send(sys.argv[1:], store, file, at_start)
    except Exception as error:  # The daemon tries again.
        problems = [describe(error)]
    for problem in problems:
        print(f"sentinel: {redact_broadly(printable(problem))}", file=sys.stderr)
    sys.exit(1 if problems else 0)


if __name__ == "__main__":
    main()
