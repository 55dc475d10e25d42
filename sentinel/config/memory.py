"""The table `[memory]` of the settings."""

import msgspec


class MemorySettings(msgspec.Struct, frozen=True):
    pass
