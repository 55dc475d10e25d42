"""The settings by which agents expire their own records. Nothing else of those files is sealed: they hold secrets."""

import msgspec

Values = dict[str, bool | int | str]  # by dotted key


class SettingsFile(msgspec.Struct, frozen=True):
    agent: str
    base: str  # the folder that holds it: relative to the home, unless it is outside
    name: str
    values: Values


class SettingsSeen(msgspec.Struct, frozen=True, tag="retention"):
    """Every file that sets such a value. It is sealed at the first look, and then when it differs."""

    time: int
    files: tuple[SettingsFile, ...]
