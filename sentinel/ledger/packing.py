"""How bodies are stored. Commitments cover plain bytes, so a body can be repacked at any time.

A small append compresses well only against what came before it, so it may name an earlier body as its `base`.
"""

import threading

import msgspec
import zstandard

from sentinel.model.entries import MAX_BODY, Kind

RAW, ZSTD = 0, 1
WINDOW = 128 << 10
RECORD_WINDOW = 8 << 10
# These are most like the last few of their kind, and the time to pack a body grows with its window.
SHORT_WINDOWS = {Kind.VERDICT: RECORD_WINDOW, Kind.HOST: 32 << 10}
MAX_CHAIN_BYTES = 1 << 20
MAX_CHAIN_LENGTH = 1024
# Other kinds are read back at every start, or must outlive erasures, so each of their bodies stands alone.
CHAINED_KINDS = frozenset({Kind.DATA, Kind.HOST, Kind.VERDICT, Kind.FINDING, Kind.WITNESS})
# Level 3 with tables that fit a core's cache: a fifth faster, for 1% more bytes.
_ALONE = zstandard.ZstdCompressionParameters(
    strategy=zstandard.STRATEGY_DFAST, window_log=20, hash_log=15, chain_log=14, min_match=5
)
_CHAINED_LEVEL = 5  # small bodies can afford the 6% that this saves
_RECORD_LEVEL = 2
# Indexing the window takes most of the time. A short body packs as well, twice as fast, with its end at a higher level.
_REACH, _LEAST_REACH = 64, 16 << 10

_per_thread = threading.local()


class Chain(msgspec.Struct, frozen=True):
    """A run of bodies, each packed against the end of those before it."""

    last: int
    window: bytes
    size: int
    length: int

    @classmethod
    def after(cls, before: "Chain | None", number: int, body: bytes, window: int = WINDOW) -> "Chain":
        """Returns the chain extended by a body. Data packed against a window's end also unpacks against all of it."""
        if before is None:
            return cls(number, body[-window:], len(body), 1)
        kept = memoryview(before.window)[max(len(before.window) + len(body) - window, 0) :]
        return cls(number, b"".join((kept, body[-window:])), before.size + len(body), before.length + 1)

    def takes(self, body: bytes) -> bool:
        return len(body) < WINDOW and self.size < MAX_CHAIN_BYTES and self.length < MAX_CHAIN_LENGTH


def pack(body: bytes, window: bytes = b"") -> tuple[int, bytes]:
    if window:
        level = _CHAINED_LEVEL if len(window) > RECORD_WINDOW else _RECORD_LEVEL
        if len(window) > (reach := max(len(body) * _REACH, _LEAST_REACH)):
            window, level = window[-reach:], level + 1
        compressor = zstandard.ZstdCompressor(level, dict_data=_dictionary(window), write_dict_id=False)
    elif hasattr(_per_thread, "compressor"):
        compressor = _per_thread.compressor
    else:
        compressor = _per_thread.compressor = zstandard.ZstdCompressor(compression_params=_ALONE)
    packed = compressor.compress(body)
    return (ZSTD, packed) if len(packed) < len(body) else (RAW, body)


def unpack(codec: int, data: bytes, window: bytes = b"") -> bytes:
    """Raises ValueError for anything but a body of the permitted size."""
    if codec == RAW:
        return data
    if codec != ZSTD:
        raise ValueError("unknown codec")
    if not hasattr(_per_thread, "decompressor"):
        _per_thread.decompressor = zstandard.ZstdDecompressor()
    try:
        if not 0 <= zstandard.frame_content_size(data) <= MAX_BODY:
            raise ValueError("no size, or too large")
        decompressor = zstandard.ZstdDecompressor(_dictionary(window)) if window else _per_thread.decompressor
        return decompressor.decompress(data, allow_extra_data=False)
    except zstandard.ZstdError as error:
        raise ValueError(str(error)) from None


def _dictionary(window: bytes) -> zstandard.ZstdCompressionDict:
    return zstandard.ZstdCompressionDict(window, dict_type=zstandard.DICT_TYPE_RAWCONTENT)
