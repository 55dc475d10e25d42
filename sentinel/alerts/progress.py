"""What each channel has delivered."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import msgspec

from sentinel.config.installation import STORES
from sentinel.config.store import Store
from sentinel.model.clock import MINUTE
from sentinel.model.findings import Severity
from sentinel.model.text import counted

REMINDER_TIME = 15 * MINUTE
_ROUND = "last-round"


class Sent(msgspec.Struct, frozen=True, array_like=True):
    severity: Severity
    count: int
    time: int


class Progress(msgspec.Struct):
    sent: dict[str, Sent] = {}
    problem: str | None = None
    waiting: int = 0
    outage: int | None = None  # when the channel last announced an outage


def folder_for(store: Store, ways: Collection[str]) -> Path:
    """Where progress is kept. At the isolated level, URLs and the desktop are served from outside the store."""
    if store.isolated_for is None or "journal" in ways:
        return store.path / "alerts"
    if "urls" in ways:
        return Path(f"{STORES}-alerts/{store.isolated_for}")
    import platformdirs

    return platformdirs.user_state_path("sentinel") / "alerts"


def problems(store: Store, ways: Collection[str] = ("journal", "urls")) -> list[str]:
    """Returns a sentence for each channel that has failed to send its alerts."""
    paths = sorted({path for way in ways for path in folder_for(store, [way]).glob("*.json")})
    stuck = [(path.stem, progress) for path in paths if (progress := progress_in(path)).problem]
    return [f"{counted(each.waiting, 'alert')} could not be sent by {name}: {each.problem}." for name, each in stuck]


def is_waiting(store: Store) -> bool:
    """Whether one of the daemon's own channels has alerts left, as the desktop does while nobody is logged in."""
    return any(progress_in(path).waiting for path in folder_for(store, ["journal"]).glob("*.json"))


def note_round(folder: Path, began: int) -> None:
    """Records that every alert that was waiting at `began` has been tried."""
    with suppress(OSError):  # a daemon that is stopping then waits for as long as it may
        (folder / _ROUND).write_text(str(began))


def last_round(folder: Path) -> int:
    with suppress(OSError, ValueError):  # there was none, or it is just being written
        return int((folder / _ROUND).read_text())
    return 0


def progress_in(path: Path) -> Progress:
    with suppress(OSError, msgspec.DecodeError):  # better to repeat an alert than to drop one
        return msgspec.json.decode(path.read_bytes(), type=Progress)
    return Progress()
