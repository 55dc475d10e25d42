"""What agents are served. It comes from signed actions in the ledger, and from no file in the home."""

from pathlib import Path
from typing import Literal

from sentinel.config import Settings
from sentinel.memory import approved
from sentinel.memory.ranking import ranked
from sentinel.model.review import Item, Recalled
from sentinel.service.reading import read
from sentinel.service.requests import Approved
from sentinel.service.skills.delivering import deliver
from sentinel.service.store import Store

LIMIT = 20
NOTHING = "No approved memory matches."


def recall(store: Store, settings: Settings, text: str, folder: Path, via: Literal["cli", "mcp"]) -> list[Recalled]:
    """With no text, the latest entries."""
    items: list[Item] = list(read(store, Approved()))
    texts = [f"{item.claim} {item.source} {item.why}" for item in items]
    found = [items[place] for place in ranked(texts, text)] if text.strip() else items[::-1]
    return [
        Recalled("entry", item.id, approved.sentence(item), item.claim, item.source, item.source_date, item.why)
        for item in found[:LIMIT]
    ] + [Recalled("skill", offer.id, offer.guidance) for offer in deliver(store, settings, folder, text, via)]
