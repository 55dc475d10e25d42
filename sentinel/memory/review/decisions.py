"""A person's decisions on the queue: signed first, and only then carried out in the home."""

from functools import cached_property

from sentinel.api import actions, operator_key
from sentinel.api.operator_key import Passphrase
from sentinel.api.requests import Queue, Vaults
from sentinel.config import Settings
from sentinel.config.store import Store
from sentinel.ledger.note import Signer
from sentinel.memory.history.restore import Read, Restorer
from sentinel.memory.review import proposals
from sentinel.memory.review.vault import Vault
from sentinel.memory.skills import review_items as skills
from sentinel.model.actions import Action
from sentinel.model.errors import SentinelError, describe
from sentinel.model.review import Approve, Item, Places, Reject, Settle
from sentinel.model.text import shorten


def action_for(item: Item, accept: bool, why: str) -> Action:
    """Raises SentinelError if the item cannot be decided that way."""
    match item.kind:
        case "entry" if accept and item.state == "pending":
            assert item.claim and item.source and item.source_date
            return Approve(
                int(item.id), item.claim, item.source, item.source_date, proposals.reason(why), actions.who()
            )
        case "entry" if not accept and item.state != "rejected":
            return Reject(int(item.id), proposals.bounded(why), actions.who())
        case "skill":
            return skills.action_for(item, accept, proposals.bounded(why))
        case "change" if item.state == "pending":
            assert item.first is not None and item.after is not None
            return Settle(item.first, item.after, accept, proposals.bounded(why), actions.who())
    raise SentinelError(f"{item.kind.capitalize()} {item.id} is {item.state} already.")


class Reviewer:
    """Asks for the operator key once, at the first decision."""

    def __init__(self, store: Store, read: Read, settings: Settings, passphrase: Passphrase) -> None:
        self._store, self._read, self._settings, self._passphrase = store, read, settings, passphrase

    @cached_property
    def signer(self) -> Signer:
        return actions.unlock(self._store, self._passphrase)

    def items(self, ids: tuple[str, ...]) -> list[Item]:
        operator_key.check_rights(self._store)
        found = {item.id: item for item in self._read(Queue(ids=ids))}
        if missing := [each for each in ids if each not in found]:
            raise SentinelError(f"There is no item {shorten(missing[0], 40)}. See: sentinel memory list")
        return [found[each] for each in dict.fromkeys(ids)]

    def decide(self, item: Item, accept: bool, why: str) -> tuple[Item, str]:
        """Returns the item as it then stands, and what was done."""
        if item.kind == "entry" and accept and item.state == "approved":
            return item, f"Entry {item.id} was approved already. {self._file(item)}"
        action = action_for(item, accept, why)
        reverting = item.kind == "change" and not accept
        rewrite = Restorer(self._read, self._places()).revert(item) if reverting else None
        actions.act(self._store, self.signer, action)
        (decided,) = self.items((item.id,))
        done = f"{decided.kind.capitalize()} {item.id} is {decided.state}."
        if rewrite:
            try:
                kept = rewrite.apply()
            except (OSError, SentinelError) as error:
                advice = f"sentinel memory restore {item.before}" if item.before else "deleting it"
                raise SentinelError(
                    f"The revert is signed, but not made. {describe(error)} Undo it with: {advice}"
                ) from None
            done = f"Change {item.id} to {item.path} is reverted." + (
                f" What was there is kept as {kept}." if kept else ""
            )
        elif decided.kind == "entry" and decided.state == "approved":
            done += f" {self._file(decided)}"
        elif item.kind == "entry" and item.state == "approved" and (path := self._vault().remove(item)):
            done += f" It was taken out of {path}."
        return decided, done

    def _file(self, item: Item) -> str:
        try:
            return f"It is in {self._vault().add(item)}."
        except (OSError, SentinelError) as error:
            raise SentinelError(
                f"Entry {item.id} is approved, but could not be written to the vault. {describe(error)}"
                f" To write it, approve it again."
            ) from None

    def _vault(self) -> Vault:
        return Vault(self._store, self._settings, self._places())

    def _places(self) -> Places:
        (places,) = self._read(Vaults())
        assert isinstance(places, Places)
        return places
