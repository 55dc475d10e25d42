"""The table `[replica]` of the settings."""

import msgspec


class ReplicaSettings(msgspec.Struct, frozen=True):
    pass
