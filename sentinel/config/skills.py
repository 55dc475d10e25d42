"""The table `[skills]` of the settings."""

import msgspec


class SkillSettings(msgspec.Struct, frozen=True):
    pass
