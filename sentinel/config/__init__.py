"""The settings file. docs/settings.md describes every key."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from sentinel.config.memory import MemorySettings, ReviewSettings
from sentinel.config.replica import ReplicaSettings
from sentinel.config.skills import SkillSettings
from sentinel.config.values import Seconds, Text
from sentinel.model.errors import SentinelError
from sentinel.model.findings import Severity
from sentinel.model.runs import Limits
from sentinel.model.text import file_text

_MAX_FILE_SIZE = 1 << 20

_Days = Annotated[int, msgspec.Meta(ge=1, le=36_500)]
_Size = Annotated[int, msgspec.Meta(ge=1, le=1 << 30)]
UPKEEP_SCHEDULE = "03:00"
_WEEKDAY = "(?:mon|tue|wed|thu|fri|sat|sun)"
_SCHEDULE = rf"(?:({_WEEKDAY}(?:,{_WEEKDAY})*) )?([01]?[0-9]|2[0-3]|\*):([0-5][0-9]|\*)"

SensorChoice = Literal["auto", "ebpf", "audit", "off"]


class LimitSettings(msgspec.Struct, frozen=True):
    record_mib: Annotated[int, msgspec.Meta(ge=1, le=1024)] = 64
    decompressed_mib: Annotated[int, msgspec.Meta(ge=1, le=1 << 20)] = 4096
    open_files: Annotated[int, msgspec.Meta(ge=1, le=65_536)] = 128

    @property
    def for_parsers(self) -> Limits:
        return Limits(self.record_mib << 20, self.decompressed_mib << 20)


class LeastSeverities(msgspec.Struct, frozen=True):
    desktop: Severity = Severity.INFO
    journal: Severity = Severity.INFO
    urls: Severity = Severity.INFO


class AlertSettings(msgspec.Struct, frozen=True):
    desktop: bool = True
    urls: tuple[Text, ...] = ()
    least_severity: LeastSeverities = LeastSeverities()
    heartbeat_url: Text | None = None

    def __post_init__(self) -> None:
        if self.heartbeat_url and not re.fullmatch(r"https?://[^\s/@]+(/\S*)?", self.heartbeat_url):
            raise ValueError("`heartbeat_url` must begin with https:// or http://, and hold no space or password")


class RetentionSettings(msgspec.Struct, frozen=True):
    max_days: _Days | None = None
    max_mib: _Size | None = None
    min_days: Annotated[int, msgspec.Meta(ge=0, le=36_500)] = 30  # so that a flood cannot push recent sessions out
    quota_mib: _Size | None = None  # None: as the disk allows

    def __post_init__(self) -> None:
        if self.max_mib and self.quota_mib and self.max_mib >= self.quota_mib:
            raise ValueError("`max_mib` must be below `quota_mib`, or the quota is reached before anything expires")

    @property
    def expires(self) -> bool:
        return bool(self.max_days or self.max_mib)


class Settings(msgspec.Struct, frozen=True):
    extra_folders: tuple[Text, ...] = ()
    excluded_projects: tuple[Text, ...] = ()
    host_log: Text | None = None
    sensor: SensorChoice = "auto"
    rescan_seconds: Seconds = 60
    poll_seconds: Seconds = 5
    heartbeat_seconds: Seconds = 600
    upkeep_schedule: str = UPKEEP_SCHEDULE
    agent_folders: dict[str, tuple[Text, ...]] = {}
    limits: LimitSettings = LimitSettings()
    alerts: AlertSettings = AlertSettings()
    memory: MemorySettings = MemorySettings()
    review: ReviewSettings = ReviewSettings()
    skills: SkillSettings = SkillSettings()
    replica: ReplicaSettings = ReplicaSettings()
    retention: RetentionSettings = RetentionSettings()

    def __post_init__(self) -> None:
        parse_schedule(self.upkeep_schedule)


def parse_schedule(text: str) -> tuple[str, str, str]:
    """The days of the week, the hour and the minute, each as a field of cron."""
    if not (match := re.fullmatch(_SCHEDULE, text.lower())):
        raise ValueError('`upkeep_schedule`: expected a time such as "03:00", "mon,thu 12:30" or "*:15"')
    return match[1] or "*", match[2], match[3]


def default_path() -> Path:
    import platformdirs

    return platformdirs.user_config_path("sentinel") / "config.toml"


def load(path: Path | None) -> Settings:
    """Loads the settings. A file that is named must exist, but the default file need not."""
    if path is None:
        path = default_path()
        if not path.exists():
            return Settings()
    return parse(read_text(path), path)


def parse(text: str, path: Path) -> Settings:
    import tomllib  # slow to import, and `status` does without it

    try:
        table = tomllib.loads(text)
        _check_keys(table, Settings, "")
        return msgspec.convert(table, Settings)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SentinelError(f"{path} is not valid TOML: {error}.") from None
    except msgspec.ValidationError as error:
        raise SentinelError(f"Bad setting in {path}: {_plainly(str(error))}.") from None


def read_text(path: Path) -> str:
    """Reads a text file of up to 1 MiB, whatever its Unicode encoding and its line ends."""
    try:
        if not path.is_file() and path.exists():
            raise SentinelError(f"{path} is not a regular file.")
        with path.open("rb") as file:
            raw = file.read(_MAX_FILE_SIZE + 1)
    except OSError as error:
        raise SentinelError(f"Cannot read {path}: {error.strerror}.") from None
    return decode_text(raw, str(path))


def decode_text(raw: bytes, source: str) -> str:
    if len(raw) > _MAX_FILE_SIZE:
        raise SentinelError(f"{source} is larger than the limit of 1 MiB.")
    try:
        text = file_text(raw)
    except UnicodeDecodeError as error:
        cause = f"{error.reason} at byte {error.start}"
        raise SentinelError(f"{source} is not valid {error.encoding.upper()} ({cause}). Save it as UTF-8.") from None
    if "\0" in text:
        raise SentinelError(f"{source} holds a NUL character, so it is not text. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def nearest(word: str, known: list[str]) -> str:
    import difflib  # slow to import, and `status` does without it

    return difflib.get_close_matches(word.lower(), known, n=1, cutoff=0)[0]


def _check_keys(table: dict[str, Any], shape: type[msgspec.Struct], prefix: str) -> None:
    known = _keys_of(shape)
    for key, value in table.items():
        if key not in known:
            every = sorted(_every_key(Settings, ""), key=lambda name: not name.startswith(prefix))
            # TOML puts every key below a [table] line into that table, which catches people out.
            misplaced = next((name for name in every if name.rpartition(".")[2] == key), None)
            raise msgspec.ValidationError(
                f"unknown key `{prefix}{key}`; the nearest is `{misplaced or nearest(prefix + key, every)}`"
            )
        if (inner := known[key]) and isinstance(value, dict):
            _check_keys(value, inner, f"{prefix}{key}.")


def _keys_of(shape: type[msgspec.Struct]) -> dict[str, type[msgspec.Struct] | None]:
    """Each key, with its own shape if it is a table. A table is a field whose default is a struct."""
    return {
        field.encode_name: type(field.default) if isinstance(field.default, msgspec.Struct) else None
        for field in msgspec.structs.fields(shape)
    }


def _every_key(shape: type[msgspec.Struct], prefix: str) -> Iterator[str]:
    keys = _keys_of(shape)
    yield from (prefix + key for key in keys)
    for key, inner in keys.items():
        if inner:
            yield from _every_key(inner, f"{prefix}{key}.")


def _plainly(message: str) -> str:
    match = re.fullmatch(r"(.*) - at `\$\.(.*)`", message)
    return f"`{match[2]}`: {match[1][0].lower()}{match[1][1:]}" if match else message
