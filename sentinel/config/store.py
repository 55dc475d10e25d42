"""The store's folder, and the lock that makes one process its only writer."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from sentinel.model.errors import SentinelError
from sentinel.model.views import Protection
from sentinel.system.safe_files import sync_folder

LEDGER_NAME = "ledger.db"
# What a crash during creation, or the deletion of the ledger alone, can leave behind.
_OURS = (
    "lock",
    LEDGER_NAME,
    "index.",
    "signing-",
    "orphan-",
    "daemon.sock",
    "scratch",
    "scrub-pending",
    "alerts",
    "replica",
    "reserve",
    "masks",
    "worktrees",
    "upkeep.json",
    "unwritten",
    "damaged-",
    "operator.key",
    "lost+found",
)


class Busy(SentinelError):
    """Another process is writing the store."""


@dataclass(frozen=True)
class Store:
    path: Path
    socket: Path
    isolated_for: int | None = None  # the watched user, if it is an isolated service's

    @classmethod
    def at(cls, path: Path) -> "Store":
        path = path.absolute()
        return cls(path, path / "daemon.sock")

    @property
    def ledger(self) -> Path:
        return self.path / LEDGER_NAME

    @property
    def scratch(self) -> Path:
        return self.path / "scratch"

    @property
    def protection(self) -> Protection:
        return "user" if self.isolated_for is None else "isolated"

    @property
    def account(self) -> int:
        """The uid with which to write in it. Root acts as the service's account, which must reopen what it wrote."""
        return os.geteuid() if self.isolated_for is None else self.path.stat().st_uid

    @property
    def unit(self) -> str | None:
        return None if self.isolated_for is None else f"sentinel@{self.isolated_for}.service"

    @property
    def private(self) -> bool:
        """Whether the store belongs to another account, so that only its daemon can read it for us."""
        try:
            os.stat(self.ledger)
        except OSError as error:
            return isinstance(error, PermissionError)
        return False

    def require(self) -> None:
        if self.private:
            raise SentinelError(f"The store at {self.path} belongs to another account, and its daemon does not answer.")
        if not self.ledger.exists():
            raise SentinelError(
                f"There is no store at {self.path}. Start one with: sentinel install, or for one pass: sentinel scan"
            )

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the writer's lock, creating the folder if need be."""
        try:
            self._prepare()
            descriptor = os.open(self.path / "lock", os.O_RDWR | os.O_CREAT, 0o600)
        except OSError as error:
            raise SentinelError(f"Cannot use {self.path} as a store: {error.strerror}.") from None
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Busy(f"Another Sentinel is already writing the store at {self.path}.") from None
            shutil.rmtree(self.scratch, ignore_errors=True)
            yield
        finally:
            os.close(descriptor)

    def set_aside(self, name: str) -> Path:
        """Make room for a new ledger, and keep the old one whole. The caller holds the lock."""
        (folder := self.path / f"damaged-{name}").mkdir(mode=0o700)
        for pattern in ("index.db*", "signing-*", f"{LEDGER_NAME}*"):
            for path in sorted(self.path.glob(pattern), reverse=True):
                path.rename(folder / path.name)
        return folder

    def _prepare(self) -> None:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self.ledger.exists():
            if any(not name.startswith(_OURS) for name in os.listdir(self.path)):
                raise SentinelError(f"{self.path} holds other files, and no store. Name an empty or a new folder.")
            for folder in self.path.parents:  # any of them may be new, and a power cut would take the store with it
                with suppress(OSError):  # a folder that cannot be read is not new
                    sync_folder(folder)
        elif (owner := self.path.stat().st_uid) != os.geteuid():
            # Files that root created there would shut the store's own daemon out.
            raise SentinelError(f"The store at {self.path} belongs to uid {owner}, and only that account may write it.")
        self.path.chmod(0o700)


def default_store() -> Store:
    import platformdirs

    return Store.at(platformdirs.user_data_path("sentinel") / "store")
