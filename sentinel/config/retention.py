"""The table `[retention]` of the settings."""

from typing import Annotated

import msgspec

_Days = Annotated[int, msgspec.Meta(ge=1, le=36_500)]
_Size = Annotated[int, msgspec.Meta(ge=1, le=1 << 30)]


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
