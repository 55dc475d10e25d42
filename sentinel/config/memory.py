"""The tables `[memory]` and `[review]` of the settings."""

from typing import Annotated, Literal

import msgspec

from sentinel.config.values import Text

DateOrder = Literal["auto", "day-first", "month-first"]
Count = Annotated[int, msgspec.Meta(ge=0)]
Percent = Annotated[int, msgspec.Meta(ge=0, le=100)]


class MemorySettings(msgspec.Struct, frozen=True):
    file: Text = "MEMORY.md"
    inbox: Text = "00_Inbox"
    daily: Text = "01_Daily"
    archives: tuple[Text, ...] = ("*archive*",)
    max_inbox_files: Count = 20
    max_lines: Count = 200
    date_order: DateOrder = "auto"
    ignore: tuple[Text, ...] = ()
    max_loss_percent: Percent = 50
    max_deleted_notes: Count = 20
    guarded: tuple[Text, ...] = ()


class ReviewSettings(msgspec.Struct, frozen=True):
    vault: Text | None = None
    max_pending: Annotated[int, msgspec.Meta(ge=1, le=10_000)] = 100
    unreviewed: Literal["info", "warning", "critical"] = "info"
