"""Carries out a person's decisions on the queue: signed first, and only then made in the home."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sentinel.api import actions, operator_key
from sentinel.api.memory import submissions
from sentinel.api.operator_key import Passphrase
from sentinel.api.requests import MemoryBytes, MemoryLog, Query, Queue, Vaults
from sentinel.config import Settings
from sentinel.config.store import Store
from sentinel.ledger.note import Signer
from sentinel.memory.history.restore import Restorer
from sentinel.memory.records import Item, Places, VersionView, Watch
from sentinel.memory.review.queue import Amendment, action_for
from sentinel.memory.review.vault import Vault
from sentinel.model.errors import SentinelError, describe
from sentinel.model.text import shorten, text_of

Read = Callable[[Query], Iterator[Any]]


@dataclass(frozen=True)
class StoredVersions:
    """What a `Restorer` asks of the store."""

    read: Read

    def history(self, path: str, limit: int | None = None) -> list[VersionView]:
        return list(self.read(MemoryLog(path, limit=limit)))

    def numbered(self, number: int) -> VersionView:
        (version,) = self.read(MemoryLog(version=number))
        assert isinstance(version, VersionView)
        return version

    def content(self, number: int) -> bytes:
        return b"".join(self.read(MemoryBytes(number)))


class Reviewer:
    """Carries out review decisions, and asks for the operator key only at the first."""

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

    def decide(self, item: Item, accept: bool, why: str, changes: Amendment | None = None) -> tuple[Item, str]:
        """Returns the item as it then stands, and what was done."""
        if item.kind == "entry" and accept and item.state == "approved" and not changes:
            return item, f"Entry {item.id} was approved already. {self._file(item)}"
        action = action_for(item, accept, why, actions.who(), changes)
        reverting = item.kind == "change" and not accept
        rewrite = Restorer(StoredVersions(self._read), self._places()).revert(item) if reverting else None
        actions.act(self._store, self.signer, action)
        (decided,) = self.items((item.id,))
        done = f"{decided.kind.capitalize()} {item.id} is {decided.state}"
        if decided.kind == "entry" and decided.state == "approved":
            done += f" for {decided.project.root if decided.project else 'all projects'}"
        done += "."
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
            if item.state == "approved":
                self._take_out(item)
            done += f" {self._file(decided)}"
        elif item.kind == "entry" and item.state == "approved":
            done += self._take_out(item)
        return decided, done

    def _file(self, item: Item) -> str:
        try:
            vault = self.vault()
            path = vault.add(item)
            if not vault.places.vaults:
                submissions.submit(self._store, lambda: self._settings, Watch(text_of(os.path.realpath(vault.folder))))
            return f"It is in {path}."
        except (OSError, SentinelError) as error:
            raise SentinelError(
                f"Entry {item.id} is approved, but could not be written to the vault. {describe(error)}"
                f" To write it, approve it again."
            ) from None

    def _take_out(self, item: Item) -> str:
        try:
            path = self.vault().remove(item)
        except (OSError, SentinelError) as error:
            raise SentinelError(
                f"Entry {item.id} is withdrawn, but could not be taken out of the vault. {describe(error)}"
                f" Then delete its line."
            ) from None
        return f" It was taken out of {path}." if path else ""

    def vault(self) -> Vault:
        return Vault(self._settings, self._places())

    def _places(self) -> Places:
        (places,) = self._read(Vaults())
        assert isinstance(places, Places)
        return places
