"""Serves agents what a person has signed, and no file in the home. A skill's delivery is sealed before it is served."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

import msgspec

from sentinel.api.memory import submissions
from sentinel.api.queries import read
from sentinel.api.requests import Approved, Offers
from sentinel.config import Settings
from sentinel.config.store import Store
from sentinel.memory.records import Channel, Delivery, Item, Offer, Recalled
from sentinel.model.errors import SentinelError
from sentinel.model.text import text_of

_MAX_TEXT = 20_000
_HOOK_SECONDS = 3  # a person's prompt is waiting
_MAX_RECALLED = 20
NOTHING = "No approved memory matches."


def offers(store: Store, settings: Settings, folder: Path, text: str | None, session: str | None = None) -> list[Offer]:
    """With no text, every skill of the folder's repository that may be served."""
    query = Offers(
        text_of(str(folder)), text and text[:_MAX_TEXT], session, settings=msgspec.json.encode(settings.skills)
    )
    return list(read(store, query))


def sealed(
    store: Store, settings: Settings, found: Iterable[Offer], channel: Channel, folder: Path, session: str | None = None
) -> Iterator[Offer]:
    for offer in found:
        delivery = Delivery(offer.approval, channel, text_of(str(folder)), session)
        receipt = submissions.submit(store, lambda: settings, delivery, _HOOK_SECONDS if channel == "hook" else None)
        if receipt.state != "sealed":
            raise SentinelError(f"Skill {offer.id} was not delivered. {receipt.reason}")
        yield offer


def deliver(
    store: Store, settings: Settings, folder: Path, text: str, channel: Channel, session: str | None = None
) -> list[Offer]:
    return list(sealed(store, settings, offers(store, settings, folder, text, session), channel, folder, session))


def recall(store: Store, settings: Settings, text: str, folder: Path, via: Literal["cli", "mcp"]) -> list[Recalled]:
    """With no text, the latest entries."""
    from sentinel.memory.review import approved  # a hook has no use for it

    items: list[Item] = list(read(store, Approved()))
    texts = [f"{item.claim} {item.source} {item.why}" for item in items]
    found = [items[place] for place in approved.ranked(texts, text)] if text.strip() else items[::-1]
    return [
        Recalled("entry", item.id, approved.sentence(item), item.claim, item.source, item.source_date, item.why)
        for item in found[:_MAX_RECALLED]
    ] + [Recalled("skill", offer.id, offer.guidance) for offer in deliver(store, settings, folder, text, via)]
