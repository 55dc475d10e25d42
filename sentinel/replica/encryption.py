"""Content is encrypted to a public key, in libsodium's sealed boxes. The host cannot open what it has sent."""

import os
from base64 import urlsafe_b64encode
from hashlib import sha256
from pathlib import Path
from zlib import crc32

from nacl.exceptions import CryptoError
from nacl.public import PrivateKey, PublicKey, SealedBox

from sentinel.config import read_text
from sentinel.config.replica import PRIVATE_KEY, PUBLIC_KEY, key_bytes, public_key
from sentinel.model.errors import SentinelError


def encrypt(recipient: str, plain: bytes) -> bytes:
    return bytes(SealedBox(PublicKey(public_key(recipient))).encrypt(plain))


def recipient_tag(recipient: str) -> str:
    return sha256(public_key(recipient)).hexdigest()[:12]


class Identity:
    """The private key that decrypts a replica's content."""

    def __init__(self, key: PrivateKey) -> None:
        self._key = key
        self.recipient = _spelled(PUBLIC_KEY, bytes(key.public_key))

    @classmethod
    def create(cls, path: Path) -> "Identity":
        identity = cls(PrivateKey.generate())
        text = f"# Opens what is encrypted to {identity.recipient}\n{_spelled(PRIVATE_KEY, bytes(identity._key))}\n"
        try:
            with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
        except FileExistsError:
            raise SentinelError(f"{path} exists, and may be the only key to a replica. Name a new file.") from None
        except OSError as error:
            raise SentinelError(f"Cannot write {path}: {error.strerror}.") from None
        return identity

    @classmethod
    def load(cls, path: Path) -> "Identity":
        if str(path).startswith(PRIVATE_KEY):
            raise SentinelError("--identity takes the file that holds the private key, and not the key itself.")
        for line in read_text(path).split("\n"):
            if raw := key_bytes(line, PRIVATE_KEY):
                return cls(PrivateKey(raw))
        raise SentinelError(f"{path} holds no whole private key, as `sentinel replica keygen` writes it.")

    def decrypt(self, box: bytes) -> bytes | None:
        try:
            return bytes(SealedBox(self._key).decrypt(box))
        except CryptoError:
            return None


def _spelled(prefix: str, raw: bytes) -> str:
    return prefix + urlsafe_b64encode(raw + crc32(raw).to_bytes(4, "big")).decode()
