"""Messages between Sentinel's processes: four bytes of length, then MessagePack."""

import sys
from typing import IO, Any

import msgspec


class Garbled(Exception):
    """The other side went away in the middle of a message, or sent something else."""


def send(stream: IO[bytes], message: object) -> None:
    body = msgspec.msgpack.encode(message)
    stream.write(len(body).to_bytes(4, "big"))
    stream.write(body)


def receive(stream: IO[bytes], shape: Any, limit: int = 1 << 32) -> Any:
    size = int.from_bytes(_exactly(stream, 4), "big")
    if size > limit:
        raise Garbled(f"the message is larger than the limit of {limit:,} bytes")
    return decode(_exactly(stream, size), shape)


def decode(body: bytes | msgspec.Raw, shape: Any) -> Any:
    try:
        return msgspec.msgpack.decode(body, type=shape)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Garbled(f"the message cannot be read ({error})") from None


def _exactly(stream: IO[bytes], size: int) -> bytes:
    data = stream.read(size)
    if len(data) < size:
        raise Garbled("the connection ended")
    return data


def python(module: str, *arguments: str) -> list[str]:
    """The command for another of Sentinel's processes. It imports nothing from the current folder."""
    return [sys.executable, "-I" if sys.flags.isolated else "-P", "-m", module, *arguments]
