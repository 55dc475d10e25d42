"""Any folder of JSONL files that the settings name: mirrored and watched, with no calls and so no verdicts."""

from collections.abc import Iterable

import msgspec

from sentinel.agents.base import Agent, Memory, Place, Role
from sentinel.model.calls import Event


class Other(Agent):
    name = "other"
    title = "An unknown agent"
    folder = ""
    watched = ("",)
    sole_writer = False

    def place(self, name: str) -> Place | None:
        stem, _, suffix = name.rpartition(".")
        return Place(Role.TRANSCRIPT, stem) if stem and suffix in ("jsonl", "ndjson") else None

    def read(self, record: bytes, memory: Memory) -> Iterable[Event]:
        msgspec.json.decode(record, type=msgspec.Raw)
        return ()
