"""The one way in which a small file is written: whole or not at all."""

import os
import tempfile
from pathlib import Path

from sentinel.ledger.keys import sync_folder


def write_durably(path: Path, content: bytes, mode: int, group: int = -1) -> None:
    # The mirror may be watching this folder, and passes over names that end so.
    descriptor, temporary = tempfile.mkstemp(".tmp", ".sentinel-", path.parent)
    try:
        with open(descriptor, "wb") as file:
            if group >= 0:
                os.fchown(descriptor, -1, group)
            os.fchmod(descriptor, mode)
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        os.replace(temporary, path)
    except BaseException:
        os.unlink(temporary)
        raise
    sync_folder(path.parent)
