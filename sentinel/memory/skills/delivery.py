"""Hands skills to agents. No text leaves here before its delivery is sealed."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from sentinel.api.queries import read
from sentinel.api.requests import Offers
from sentinel.config import Settings
from sentinel.config.store import Store
from sentinel.memory.review import submissions
from sentinel.model.errors import SentinelError
from sentinel.model.skills import Channel, Delivery, Offer
from sentinel.model.text import text_of

_MAX_TEXT = 20_000
_HOOK_SECONDS = 3  # a person's prompt is waiting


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
