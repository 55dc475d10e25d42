"""Each log's signing key: 32 bytes in a file that only the store's owner can read."""

import os
from pathlib import Path

from sentinel.ledger.note import Signer, Verifier
from sentinel.model.errors import SentinelError
from sentinel.system.safe_files import sync_folder

_SEED_SIZE = 32


def create_key(store: Path) -> Signer:
    """The key is durable before anything is signed with it."""
    seed = os.urandom(_SEED_SIZE)
    signer = Signer(f"sentinel/{os.urandom(12).hex()}", seed)
    path = _path(store, signer.verifier)
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        with open(descriptor, "wb") as file:
            file.write(seed)
            file.flush()
            os.fsync(descriptor)
        sync_folder(store)
    except OSError:
        path.unlink()
        raise
    return signer


def load_key(store: Path, verifier: Verifier) -> Signer | None:
    """Returns the verifier's signing key, or None if the key file is gone or holds another key."""
    path = _path(store, verifier)
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            seed = file.read(_SEED_SIZE + 1)
    except OSError as error:
        raise SentinelError(f"Cannot read {path}: {error.strerror}.") from None
    signer = Signer(verifier.name, seed) if len(seed) == _SEED_SIZE else None
    return signer if signer and signer.verifier == verifier else None


def destroy_key(store: Path, verifier: Verifier) -> None:
    if (path := _path(store, verifier)).is_file():
        path.unlink()


def _path(store: Path, verifier: Verifier) -> Path:
    return store / f"signing-{verifier.key_id.hex()}.key"
