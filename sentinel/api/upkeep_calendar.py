"""When upkeep is next due, and how its last `verify` went. The file outlasts a restart, and `status` reads it."""

from contextlib import suppress

import msgspec

from sentinel.config.store import Store
from sentinel.model.views import LastVerify
from sentinel.system.safe_files import write_durably

_FILE_NAME = "upkeep.json"


class Calendar(msgspec.Struct, frozen=True):
    schedule: str  # the setting from which `due` was worked out
    planned: int  # when that was done
    due: int
    last_run: int = 0
    last_verify: LastVerify | None = None


def load(store: Store) -> Calendar | None:
    with suppress(OSError, ValueError, msgspec.DecodeError):  # upkeep then begins as in a new store
        return msgspec.json.decode((store.path / _FILE_NAME).read_bytes(), type=Calendar)
    return None


def save(store: Store, calendar: Calendar) -> None:
    with suppress(OSError):  # that costs one more run, after a restart
        write_durably(store.path / _FILE_NAME, msgspec.json.encode(calendar), 0o600)
