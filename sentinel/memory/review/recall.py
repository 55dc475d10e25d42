"""What agents are served. It comes from signed actions in the ledger, and from no file in the home."""

from pathlib import Path
from typing import Literal

from sentinel.api.queries import read
from sentinel.api.requests import Approved
from sentinel.config import Settings
from sentinel.config.store import Store
from sentinel.memory.review import approved
from sentinel.memory.review.ranking import ranked
from sentinel.memory.skills.delivery import deliver
from sentinel.model.review import Item, Recalled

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
