"""The operator's key, and the sealing of what it signs. It is root's at `isolated`, and has a passphrase at `user`."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from nacl import pwhash, secret
from nacl.exceptions import CryptoError

from sentinel.config.installation import OPERATOR_KEYS
from sentinel.config.store import Store
from sentinel.ledger.note import Signer, Verifier
from sentinel.ledger.operators import check_new_action
from sentinel.ledger.writer import Writer
from sentinel.model.actions import Enrolment, OperatorRecord
from sentinel.model.entries import Kind, draft
from sentinel.model.errors import SentinelError, Undecided
from sentinel.system.safe_files import replacing, sync, write_durably

Passphrase = Callable[[bool], str]  # its argument says whether the passphrase is a new one

_NAME = "sentinel-operator"
_SEED = 32
_SALT = pwhash.argon2id.SALTBYTES


def check_rights(store: Store) -> None:
    if store.isolated_for is not None and os.geteuid() != 0:
        raise SentinelError("At the isolated level, only root can do that. Try again with sudo.")


def path_for(store: Store) -> Path:
    check_rights(store)
    return store.path / "operator.key" if store.isolated_for is None else OPERATOR_KEYS / f"{store.isolated_for}.key"


@contextmanager
def creating(store: Store, passphrase: Passphrase) -> Iterator[Signer]:
    """The new key takes the old one's place only if the block, which enrols it, succeeds."""
    path, seed = path_for(store), os.urandom(_SEED)
    stored = seed
    if store.isolated_for is None:
        salt = os.urandom(_SALT)
        stored = salt + _box(passphrase(True), salt).encrypt(seed)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    if path.exists():
        with replacing(path) as file:
            file.write(stored)
            sync(file)
            yield Signer(_NAME, seed)
        return
    # The first key is saved before it is enrolled, or a crash would leave a store that only `--reset` can act on.
    write_durably(path, stored, 0o600)
    try:
        yield Signer(_NAME, seed)
    except SentinelError as error:
        if not isinstance(error, Undecided):
            path.unlink()
        raise


def unlock(store: Store, passphrase: Passphrase) -> Signer:
    path = path_for(store)
    try:
        seed = stored = path.read_bytes()
        if store.isolated_for is None:
            seed = _box(passphrase(False), stored[:_SALT]).decrypt(stored[_SALT:])
        return Signer(_NAME, seed)
    except FileNotFoundError:
        raise SentinelError("The operator key is missing. Make a new one with: sentinel enrol --reset") from None
    except (CryptoError, ValueError):
        raise SentinelError("That is not the passphrase. If it is lost: sentinel enrol --reset") from None


def seal(store: Store, writer: Writer, record: OperatorRecord) -> None:
    """Checks an enrolment or a signed action, and seals it. The caller holds the store's lock."""
    if isinstance(record, Enrolment):
        try:
            Verifier.parse(record.key)
        except ValueError as error:
            raise SentinelError(f"That is no operator key: {error}.") from None
        record = msgspec.structs.replace(record, expected=record.expected and store.isolated_for is not None)
    else:
        check_new_action(writer.reader, record)
    writer.append([draft(Kind.OPERATOR, record)])


def _box(passphrase: str, salt: bytes) -> secret.SecretBox:
    argon = pwhash.argon2id
    limits = {"opslimit": argon.OPSLIMIT_INTERACTIVE, "memlimit": argon.MEMLIMIT_INTERACTIVE}
    return secret.SecretBox(argon.kdf(secret.SecretBox.KEY_SIZE, os.fsencode(passphrase), salt, **limits))  # type: ignore[arg-type]
