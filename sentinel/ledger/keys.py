"""Each log's signing key: 32 bytes in a file that only the store's owner can read."""

import os
from pathlib import Path

from sentinel.ledger.note import Signer, Verifier

_SEED_SIZE = 32


def create_key(store: Path) -> Signer:
    """The key is durable before anything is signed with it."""
    seed = os.urandom(_SEED_SIZE)
    signer = Signer(f"sentinel/{os.urandom(12).hex()}", seed)
    with open(os.open(_path(store, signer.verifier), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(seed)
        file.flush()
        os.fsync(file.fileno())
    sync_folder(store)
    return signer


def load_key(store: Path, verifier: Verifier) -> Signer | None:
    """None if the key is gone, or is not the verifier's."""
    try:
        seed = _path(store, verifier).read_bytes()
    except FileNotFoundError:
        return None
    signer = Signer(verifier.name, seed) if len(seed) == _SEED_SIZE else None
    return signer if signer and signer.verifier == verifier else None


def destroy_key(store: Path, verifier: Verifier) -> None:
    _path(store, verifier).unlink(missing_ok=True)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _path(store: Path, verifier: Verifier) -> Path:
    return store / f"signing-{verifier.key_id.hex()}.key"
