"""Where an installed service keeps things, and how a command finds it."""

import os
import shlex
import sys
from pathlib import Path

import msgspec

from sentinel.config import SensorChoice
from sentinel.config.store import Store, default_store
from sentinel.model.errors import SentinelError
from sentinel.model.runs import Base
from sentinel.model.text import path_of
from sentinel.model.views import Protection
from sentinel.system.platform import HERE

ETC = Path("/etc/sentinel")
OPERATOR_KEYS = ETC / "operator"
STORES = HERE.stores
RUN = HERE.run
PROGRAM = Path("/opt/sentinel")
RECORD = "service.json"
_ON_ROOTS_PATH = ("/usr/local/bin/sentinel", "/usr/bin/sentinel")


class Installation(msgspec.Struct, frozen=True):
    """The choices that `install` recorded. A service inherits no shell's variables, so all that it needs is here."""

    protection: Protection
    uid: int
    home: str
    store_path: str
    config: str | None
    bases: tuple[Base, ...] = ()
    desktop: bool = True  # `alerts.desktop`, for the watched user, to whom the isolated level's settings are closed
    desktop_severity: str = "info"  # likewise `alerts.least_severity.desktop`
    sensor: SensorChoice = "off"

    @property
    def store(self) -> Store:
        path = Path(path_of(self.store_path))
        if self.protection == "isolated":
            return Store(path, RUN / str(self.uid) / "daemon.sock", isolated_for=self.uid)
        return Store.at(path)

    @property
    def config_path(self) -> Path | None:
        return Path(path_of(self.config)) if self.config else None

    @property
    def sensor_socket(self) -> Path:
        return Path(f"{RUN}-sensor/{self.uid}/sensor.sock")

    @property
    def alert_trigger(self) -> Path:
        """The daemon writes this file, and the service manager then starts a delivery."""
        return RUN / str(self.uid) / "bell"

    @property
    def replica_trigger(self) -> Path:
        return RUN / str(self.uid) / "replica-bell"


def user_record() -> Path:
    import platformdirs

    return platformdirs.user_config_path("sentinel") / RECORD


def isolated_record(uid: int) -> Path:
    return ETC / str(uid) / RECORD


def load(path: Path) -> Installation:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Installation)
    except OSError as error:
        raise SentinelError(f"Cannot read {path}: {error.strerror}.") from None
    except msgspec.DecodeError as error:
        raise SentinelError(f"{path} is damaged ({error}). Delete it, then install Sentinel again.") from None


def isolate_command() -> str:
    """Returns the command that installs the isolated level. It prefers root's copy, which no agent can change."""
    program = "sentinel" if any(map(os.path.exists, _ON_ROOTS_PATH)) else '"$(which sentinel)"'
    return f"sudo {program} install --isolated"


def upgrade_command() -> str:
    """Returns the upgrade command. It names this program, since the copy on root's PATH would only reinstall itself."""
    is_named = os.path.basename(sys.argv[0]) == "sentinel"
    return f"sudo {shlex.quote(os.path.abspath(sys.argv[0]))} install --isolated" if is_named else isolate_command()


def isolated_ones() -> list[Installation]:
    return [load(path) for path in sorted(ETC.glob(f"[0-9]*/{RECORD}"))]


def locate(store: Path | None, home: Path | None) -> tuple[Store, Installation | None]:
    """The store that a command means, and the service that writes it, if there is one."""
    isolated = isolated_ones()
    if store:
        known = [*isolated, *([load(user_record())] if os.path.isfile(user_record()) else [])]
        found = next((each for each in known if os.path.realpath(each.store.path) == os.path.realpath(store)), None)
        return (found.store, found) if found else (Store.at(store), None)
    if home:
        isolated = [each for each in isolated if path_of(each.home) == os.path.realpath(home)]
    caller = os.environ.get("SUDO_UID") if os.geteuid() == 0 else str(os.geteuid())
    if found := next((each for each in isolated if str(each.uid) == caller), None):
        return found.store, found
    if os.geteuid() == 0 and len(isolated) > 1:
        raise SentinelError("Several users are watched on this machine. Choose one with --home.")
    if os.geteuid() == 0 and isolated:
        return isolated[0].store, isolated[0]
    if os.path.isfile(user_record()):
        found = load(user_record())
        return found.store, found
    return default_store(), None
