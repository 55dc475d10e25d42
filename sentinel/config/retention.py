"""The table `[retention]` of the settings."""

import msgspec


class RetentionSettings(msgspec.Struct, frozen=True):
    pass
