"""The table `[review]` of the settings."""

from typing import Annotated, Literal

import msgspec

from sentinel.config.values import Text


class ReviewSettings(msgspec.Struct, frozen=True):
    vault: Text | None = None
    max_pending: Annotated[int, msgspec.Meta(ge=1, le=10_000)] = 100
    unreviewed: Literal["info", "warning", "critical"] = "info"
