"""The settings file. docs/settings.md describes every key."""

import codecs
import difflib
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from sentinel.model.errors import SentinelError
from sentinel.model.runs import Limits

_MAX_FILE_SIZE = 1 << 20
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)

_Seconds = Annotated[float, msgspec.Meta(ge=0.1, le=86_400)]
_Text = Annotated[str, msgspec.Meta(min_length=1, pattern=r"^[^\x00]*$")]
SensorChoice = Literal["auto", "ebpf", "audit", "off"]


class LimitSettings(msgspec.Struct, frozen=True):
    record_mib: Annotated[int, msgspec.Meta(ge=1, le=1024)] = 64
    decompressed_mib: Annotated[int, msgspec.Meta(ge=1, le=1 << 20)] = 4096
    open_files: Annotated[int, msgspec.Meta(ge=1, le=65_536)] = 128

    @property
    def for_parsers(self) -> Limits:
        return Limits(self.record_mib << 20, self.decompressed_mib << 20)


class AlertSettings(msgspec.Struct, frozen=True):
    desktop: bool = True
    urls: tuple[_Text, ...] = ()


class Settings(msgspec.Struct, frozen=True):
    extra_folders: tuple[_Text, ...] = ()
    excluded_projects: tuple[_Text, ...] = ()
    host_log: _Text | None = None
    sensor: SensorChoice = "auto"
    rescan_seconds: _Seconds = 60
    poll_seconds: _Seconds = 5
    heartbeat_seconds: _Seconds = 600
    agent_folders: dict[str, tuple[_Text, ...]] = {}
    limits: LimitSettings = LimitSettings()
    alerts: AlertSettings = AlertSettings()


_TABLES: dict[str, type[msgspec.Struct]] = {"limits": LimitSettings, "alerts": AlertSettings}


def default_path() -> Path:
    import platformdirs

    return platformdirs.user_config_path("sentinel") / "config.toml"


def load(path: Path | None) -> Settings:
    """The named file must exist; the default one need not."""
    if path is None:
        path = default_path()
        if not path.exists():
            return Settings()
    return parse(read_text(path), path)


def parse(text: str, path: Path) -> Settings:
    try:
        table = tomllib.loads(text)
        _check_keys(table, Settings, "")
        return msgspec.convert(table, Settings)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SentinelError(f"{path} is not valid TOML: {error}.") from None
    except msgspec.ValidationError as error:
        raise SentinelError(f"Bad setting in {path}: {_plainly(str(error))}.") from None


def read_text(path: Path) -> str:
    """A small text file, however an editor saved it."""
    try:
        if not path.is_file() and path.exists():
            raise SentinelError(f"{path} is not a regular file.")
        with path.open("rb") as file:
            raw = file.read(_MAX_FILE_SIZE + 1)
    except OSError as error:
        raise SentinelError(f"Cannot read {path}: {error.strerror}.") from None
    if len(raw) > _MAX_FILE_SIZE:
        raise SentinelError(f"{path} is larger than the limit of 1 MiB.")
    encoding = next((name for mark, name in _MARKS if raw.startswith(mark)), "utf-8-sig")
    try:
        text = raw.decode(encoding)
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise SentinelError(f"{path} is in an encoding that cannot be read. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def nearest(word: str, known: list[str]) -> str:
    return difflib.get_close_matches(word.lower(), known, n=1, cutoff=0)[0]


def _check_keys(table: dict[str, Any], shape: type[msgspec.Struct], prefix: str) -> None:
    every = [
        *Settings.__struct_fields__,
        *(f"{top}.{name}" for top, inner in _TABLES.items() for name in inner.__struct_fields__),
    ]
    for key, value in table.items():
        if key not in shape.__struct_fields__:
            # TOML puts every key below a [table] line into that table, which catches people out.
            misplaced = next((name for name in every if name.rpartition(".")[2] == key), None)
            raise msgspec.ValidationError(
                f"unknown key `{prefix}{key}`; the nearest is `{misplaced or nearest(prefix + key, every)}`"
            )
        if key in _TABLES and isinstance(value, dict):
            _check_keys(value, _TABLES[key], f"{key}.")


def _plainly(message: str) -> str:
    match = re.fullmatch(r"(.*) - at `\$\.(.*)`", message)
    return f"`{match[2]}`: {match[1][0].lower()}{match[1][1:]}" if match else message
