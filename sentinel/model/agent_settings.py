"""The bodies of SETTINGS entries. Agents' settings hold secrets, so their bytes are never sealed."""

from typing import Literal

import msgspec

from sentinel.model.files import Location
from sentinel.model.memory import Author

Values = dict[str, bool | int | str]  # by dotted key


class SettingsFile(msgspec.Struct, frozen=True):
    agent: str
    base: str  # the folder that holds it: relative to the home, unless it is outside
    name: str
    values: Values


class SettingsSeen(msgspec.Struct, frozen=True, tag="retention"):
    """Every file that says when an agent expires its records. Sealed at the first look, and when it differs."""

    time: int
    files: tuple[SettingsFile, ...]


class SettingsVersion(msgspec.Struct, frozen=True, omit_defaults=True, tag="version"):
    """How one file of settings differs from its last version. Each line is `KEY = VALUE`, with credentials masked."""

    location: Location
    time: int  # when it changed, by a stamp that its owner cannot set
    what: Literal["found", "created", "changed", "deleted"]
    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    target: str | None = None  # where a link led
    script: bool = False  # the file is a script that a hook runs, and the lines are its own


class SettingsAuthors(msgspec.Struct, frozen=True, tag="authors"):
    authors: tuple[Author, ...]  # each names its version by the entry's number


decode_settings_record = msgspec.json.Decoder(SettingsSeen | SettingsVersion | SettingsAuthors).decode
