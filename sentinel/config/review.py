"""The table `[review]` of the settings."""

import msgspec


class ReviewSettings(msgspec.Struct, frozen=True):
    pass
