"""Where `--out` writes."""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import click

from sentinel.cli.options import PATH
from sentinel.model.errors import SentinelError
from sentinel.system.safe_files import replacing

out_option = click.option(
    "--out", type=PATH, metavar="FILE", required=True, help="Where to write. - is standard output."
)


def is_standard(path: Path) -> bool:
    return str(path) == "-"


def check_apart(path: Path, as_json: bool) -> None:
    if as_json and is_standard(path):
        raise click.UsageError("--json and --out - would both write to standard output.")


@contextmanager
def writing(path: Path, store: Path) -> Iterator[IO[bytes]]:
    """Opens the output. Only its owner can read the file, and it replaces an earlier one only once it is complete."""
    if is_standard(path):
        yield sys.stdout.buffer
        return
    real = Path(os.path.realpath(path))
    if real.is_relative_to(os.path.realpath(store)):
        raise SentinelError(f"{path} is inside the store, which holds nothing else. Name another place.")
    if real.is_dir():
        raise SentinelError(f"{path} is a folder. Name a file.")
    if path.exists() and not stat.S_ISREG(path.stat().st_mode):
        with path.open("wb") as device:
            yield device
        return
    with ExitStack() as cleanup:
        try:
            file = cleanup.enter_context(replacing(real))
        except OSError as error:
            raise SentinelError(f"Cannot write {path}: {error.strerror}.") from None
        yield file
        _give_to_caller(file.fileno(), real.parent.stat())


def _give_to_caller(descriptor: int, folder: os.stat_result) -> None:
    """Under sudo, gives the file to the calling user if the folder is theirs, so that they can open it."""
    caller = os.environ.get("SUDO_UID", "")
    if os.geteuid() == 0 and caller.isdigit() and folder.st_uid == int(caller):
        os.fchown(descriptor, folder.st_uid, folder.st_gid)
