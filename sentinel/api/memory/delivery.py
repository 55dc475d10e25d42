"""Serves agents what a person has signed, and no file in the home. A delivery is sealed before it is served."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

import msgspec

from sentinel.api.memory import submissions
from sentinel.api.queries import read
from sentinel.api.requests import Approved, EntryOffers, Offers
from sentinel.config import Settings
from sentinel.config.store import Store
from sentinel.memory.records import Channel, Delivery, Item, Offer, Prompt, Recalled
from sentinel.model.errors import SentinelError
from sentinel.model.text import path_of, text_of

_MAX_TEXT = 20_000
_HOOK_SECONDS = 3  # a person's prompt is waiting
_MAX_RECALLED = 20
_MAX_UNASKED = 8  # entries for one prompt
NOTHING = "No approved memory matches."


def offers(store: Store, settings: Settings, folder: Path, text: str | None, session: str | None = None) -> list[Offer]:
    """Returns the skills that bear on `text` or, with no text, all that may be served in the folder's repository."""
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
            raise SentinelError(f"The delivery of {offer.id} could not be sealed. {receipt.reason}")
        yield offer


def for_prompt(store: Store, settings: Settings, prompt: Prompt) -> list[Offer]:
    """Picks skills, and then entries in the budget that is left, for a prompt. The rest can come with a later one."""
    folder, text = Path(path_of(prompt.cwd)), prompt.prompt[:_MAX_TEXT]
    skills, entries = offers(store, settings, folder, text, prompt.session), list[Offer]()
    room = settings.skills.budget - sum(len(offer.guidance) + 2 for offer in skills)
    for offer in read(store, EntryOffers(prompt.cwd, text, prompt.session)):
        if len(offer.guidance) <= room and len(entries) < _MAX_UNASKED:
            room -= len(offer.guidance) + 2
            entries.append(offer)
    return list(sealed(store, settings, [*entries, *skills], "hook", folder, prompt.session))


def hook_output(prompt: Prompt, found: list[Offer]) -> bytes:
    context = {"hookEventName": prompt.hook_event_name, "additionalContext": "\n\n".join(x.guidance for x in found)}
    return msgspec.json.encode({"hookSpecificOutput": context}) + b"\n" if found else b""


def recall(store: Store, settings: Settings, text: str, folder: Path, via: Literal["cli", "mcp"]) -> list[Recalled]:
    """Returns the approved entries and skills that match `text` or, with no text, the latest entries."""
    from sentinel.memory.review import approved  # a hook has no use for it

    items: list[Item] = list(read(store, Approved(text_of(str(folder)))))
    texts = [f"{item.claim} {item.source} {item.why}" for item in items]
    found = [items[place] for place in approved.ranked(texts, text)] if text.strip() else items[::-1]
    skills = sealed(store, settings, offers(store, settings, folder, text), via, folder)
    return [
        Recalled("entry", item.id, approved.sentence(item), item.claim, item.source, item.source_date, item.why)
        for item in found[:_MAX_RECALLED]
    ] + [Recalled("skill", offer.id, offer.guidance) for offer in skills]
