"""Operator actions: signed by the client, and checked and sealed by whoever holds the store's lock."""

import os
import pwd
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

import msgspec

from sentinel.api import client, operator_key
from sentinel.api.operator_key import Passphrase
from sentinel.api.queries import read
from sentinel.api.requests import Act, Identify
from sentinel.config.store import Store
from sentinel.ledger.note import Signer
from sentinel.ledger.writer import Writer
from sentinel.model.actions import Ack, Action, AsSeen, Enrolment, OperatorRecord, SignedAction
from sentinel.model.errors import SentinelError
from sentinel.model.text import text_of
from sentinel.model.views import FindingView
from sentinel.system.accounts import as_user

MAX_NOTE = 2000
_PER_ACTION = 1000


def enrol(store: Store, passphrase: Passphrase, *, reset: bool, installing: bool = False) -> Signer:
    operator_key.check_rights(store)
    if next(read(store, Identify())).operator and not reset:
        raise SentinelError("An operator key is enrolled already. To replace it, which raises a warning, add --reset.")
    with operator_key.creating(store, passphrase) as signer:
        submit(store, Enrolment(str(signer.verifier), who(), installing))
    return signer


def is_roots_key(store: Store, enrolled: str | None) -> bool:
    return operator_key.path_for(store).exists() and str(operator_key.unlock(store, str).verifier) == enrolled


def acknowledge(
    store: Store, found: Sequence[FindingView], note: str, false_alarm: bool, passphrase: Passphrase
) -> None:
    check_note(note)
    signer = unlock(store, passphrase)
    seen = [AsSeen(each.id, each.raised, each.severity, each.count) for each in found]
    for start in range(0, len(seen), _PER_ACTION):
        try:
            act(store, signer, Ack(tuple(seen[start : start + _PER_ACTION]), who(), text_of(note), false_alarm))
        except SentinelError as error:
            if not start:
                raise
            raise SentinelError(f"Only the first {start:,} of {len(seen):,} were acknowledged. {error}") from None


def check_note(note: str) -> None:
    if len(note) > MAX_NOTE:
        raise SentinelError(f"The note is longer than the limit of {MAX_NOTE:,} characters.")


def unlock(store: Store, passphrase: Passphrase) -> Signer:
    """The operator key. The first action on a store enrols one."""
    enrolled = next(read(store, Identify())).operator
    return operator_key.unlock(store, passphrase) if enrolled else enrol(store, passphrase, reset=False)


def act(store: Store, signer: Signer, action: Action) -> None:
    submit(store, sign(signer, action))


def sign(signer: Signer, action: Action) -> SignedAction:
    return SignedAction(signer.sign(msgspec.json.encode(action).decode() + "\n"))


def submit(store: Store, record: OperatorRecord) -> None:
    try:
        list(client.ask(store, Act(record)))
    except client.NoDaemon:
        store.require()
        with writing(store) as writer:
            operator_key.seal(store, writer, record)


def who() -> str:
    try:
        name = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        name = f"uid {os.getuid()}"
    behind = os.environ.get("SUDO_USER")
    return text_of(f"{behind} as {name}" if behind and os.getuid() == 0 else name)


@contextmanager
def writing(store: Store) -> Iterator[Writer]:
    """Opens the writer with no daemon."""
    with as_user(store.account), store.claimed(), closing(Writer.open(store.path)) as writer:
        yield writer
