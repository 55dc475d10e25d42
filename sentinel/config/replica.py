"""The table `[replica]` of the settings."""

import re
from base64 import urlsafe_b64decode
from urllib.parse import urlsplit
from zlib import crc32

import msgspec

from sentinel.config.values import Seconds, Text
from sentinel.model.errors import SentinelError

PUBLIC_KEY, PRIVATE_KEY = "sentinel-public-", "SENTINEL-PRIVATE-"
HOST_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._@-]{0,127}")
# Not compiled here, since that would add 2 ms to every command.
_URL = r"(?i)s3://([A-Za-z0-9][A-Za-z0-9._-]{1,254})(?:/([^\x00-\x1f\x7f\ud800-\udfff]{0,500}))?"


class Address(msgspec.Struct, frozen=True):
    bucket: str
    prefix: str  # empty, or ends in a slash

    @classmethod
    def parse(cls, url: str) -> "Address":
        """Parses an s3:// URL. The error does not repeat the URL, which may hold credentials."""
        match = re.fullmatch(_URL, url.strip())
        parts = [part for part in (match[2] or "").split("/") if part] if match else []
        if not match or {".", ".."} & set(parts):
            raise SentinelError(
                "A replica's URL has the form s3://BUCKET/PREFIX, with a prefix of at most 500 characters."
                " The server and the credentials are named apart, as AWS's tools have it."
            )
        if any(part.startswith("host=") for part in parts):
            raise SentinelError("A replica's URL is that of the whole fleet. Leave out `host=` and what follows it.")
        return cls(match[1], "".join(f"{part}/" for part in parts))

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.prefix}".rstrip("/")


class ReplicaSettings(msgspec.Struct, frozen=True):
    url: Text | None = None
    name: Text | None = None
    endpoint: Text | None = None
    region: Text | None = None
    profile: Text | None = None
    credentials_file: Text | None = None
    encrypt_to: Text | None = None
    finding_text: bool = False
    interval_seconds: Seconds = 300

    @property
    def place(self) -> str | None:
        """The replica's URL in its canonical form."""
        return None if self.url is None else str(Address.parse(self.url))

    def __post_init__(self) -> None:
        try:
            if self.url is not None:
                Address.parse(self.url)
            if self.name is not None:
                check_name(self.name)
            if self.encrypt_to is not None:
                public_key(self.encrypt_to)
            if self.endpoint is not None:
                check_endpoint(self.endpoint)
            if self.credentials_file and not self.credentials_file.startswith(("/", "~", "$HOME/", "${HOME}/")):
                raise SentinelError("The path in `credentials_file` must begin with / or ~, or with $HOME.")
        except SentinelError as error:
            raise ValueError(str(error).removesuffix(".")) from None


def check_name(name: str) -> str:
    if not HOST_NAME.fullmatch(name):
        raise SentinelError("A host's name has up to 128 of A-Z, a-z, 0-9 and . _ @ -, and begins with no sign.")
    return name


def check_endpoint(endpoint: str) -> None:
    try:
        parts = urlsplit(endpoint)
        good = parts.scheme in ("http", "https") and parts.hostname and "@" not in endpoint and parts.port != 0
    except ValueError:
        good = False
    if not good:
        raise SentinelError("The replica's endpoint has the form https://HOST or https://HOST:PORT, with no password.")


def public_key(text: str) -> bytes:
    if PRIVATE_KEY in text.upper():
        raise SentinelError(
            "That is the private key, which must stay off this host. `encrypt_to` takes the public one."
        )
    if (raw := key_bytes(text, PUBLIC_KEY)) is None:
        raise SentinelError(
            "The key in `encrypt_to` is mistyped, or is not one that `sentinel replica keygen` printed."
        )
    return raw


def key_bytes(text: str, prefix: str) -> bytes | None:
    """Decodes a key, or returns None. Its checksum catches typos, which would silently make uploads unreadable."""
    if not (match := re.fullmatch(rf"{prefix}([A-Za-z0-9_-]{{48}})", text.strip())):
        return None
    raw = urlsafe_b64decode(match[1])
    return raw[:32] if crc32(raw[:32]).to_bytes(4, "big") == raw[32:] else None
