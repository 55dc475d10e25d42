"""bpf(2): maps, programs and the ring buffer. All of it goes when its descriptors close, however the sensor ends."""

import ctypes
import errno
import mmap
import os
import platform
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from sentinel.host import libc

HASH, ARRAY, PER_CPU_ARRAY, LRU_HASH, RING = 1, 2, 6, 9, 27

_SYSTEM_CALL = {"x86_64": 321, "aarch64": 280}
_MAP_CREATE, _MAP_LOOKUP, _MAP_UPDATE, _PROG_LOAD, _GET_INFO, _RAW_TRACEPOINT_OPEN = 0, 1, 2, 5, 15, 17
_RAW_TRACEPOINT = 17
_LICENCE = b"Dual MIT/GPL"  # the kernel lets only a GPL-compatible program read its memory
_MISSES_AT = 208  # of `recursion_misses` in struct bpf_prog_info
_NO_INFO = bytes(_MISSES_AT + 8)
_BUSY, _DISCARDED = 1 << 31, 1 << 30


def create_map(kind: int, key_size: int, value_size: int, entries: int) -> int:
    return _bpf(_MAP_CREATE, "IIII", kind, key_size, value_size, entries)


def set_value(array: int, number: int) -> None:
    set_bytes(array, number.to_bytes(8, "little"))


def set_bytes(array: int, content: bytes) -> None:
    key, value = ctypes.c_uint32(0), ctypes.create_string_buffer(content)
    _bpf(_MAP_UPDATE, "I4xQQ", array, ctypes.addressof(key), ctypes.addressof(value))


def counter(array: int) -> Callable[[], int]:
    """Returns a function that reads the array's one number."""
    words = (ctypes.c_uint64 * 2)()  # the key, and then the value
    look_up = _prepared(_MAP_LOOKUP, "I4xQQ", array, ctypes.addressof(words), ctypes.addressof(words) + 8)
    return lambda: look_up() or words[1]


def load(code: bytes) -> int:
    instructions, licence = ctypes.create_string_buffer(code), ctypes.create_string_buffer(_LICENCE)
    program = (_RAW_TRACEPOINT, len(code) // 8, ctypes.addressof(instructions), ctypes.addressof(licence))
    try:
        return _bpf(_PROG_LOAD, "IIQQ24x16s", *program, b"sentinel")
    except OSError as error:
        log = ctypes.create_string_buffer(16 << 20)
        with suppress(OSError):  # it fails again, and this time says why
            os.close(_bpf(_PROG_LOAD, "IIQQIIQ", *program, 1, len(log), ctypes.addressof(log)))
        reason = "; ".join(log.value[-4096:].decode(errors="replace").splitlines()[-3:-1])
        raise OSError(
            error.errno, f"its verifier refused the program ({reason})" if reason else error.strerror
        ) from None


def attach(program: int, tracepoint: str) -> int:
    name = ctypes.create_string_buffer(tracepoint.encode())
    return _bpf(_RAW_TRACEPOINT_OPEN, "QI", ctypes.addressof(name), program)


def miss_counter(program: int) -> Callable[[], int]:
    """Returns a function that says how often the kernel skipped the program, as it was running on that processor."""
    info = ctypes.create_string_buffer(len(_NO_INFO))
    get_info = _prepared(_GET_INFO, "IIQ", program, len(info), ctypes.addressof(info))

    def misses() -> int:
        info.raw = _NO_INFO  # or the kernel takes the last answer's lengths for requests
        get_info()
        return int.from_bytes(info.raw[_MISSES_AT:], "little")

    return misses


class Ring:
    """Reads a ring buffer (Documentation/bpf/ringbuf.rst). Its data is mapped twice in a row, so no record wraps."""

    def __init__(self, descriptor: int, size: int) -> None:
        self._mask = size - 1
        # Views of whole words, so that each position is read and written in one piece.
        self._consumer = memoryview(mmap.mmap(descriptor, mmap.PAGESIZE)).cast("Q")
        shared = memoryview(mmap.mmap(descriptor, mmap.PAGESIZE + 2 * size, prot=mmap.PROT_READ, offset=mmap.PAGESIZE))
        self._producer, self._data = shared[:8].cast("Q"), shared[mmap.PAGESIZE :]
        self._lengths = self._data.cast("I")

    def drain(self) -> Iterator[bytes]:
        """Every record that was begun before the call."""
        position, end = self._consumer[0], self._producer[0]
        while position < end:
            at = position & self._mask
            while (length := self._lengths[at // 4]) & _BUSY:
                os.sched_yield()
            size = length & ~_DISCARDED
            if not length & _DISCARDED:
                yield bytes(self._data[at + 8 : at + 8 + size])
            self._consumer[0] = position = position + (size + 15 & ~7)


def _bpf(command: int, layout: str, *fields: object) -> int:
    return _prepared(command, layout, *fields)()


def _prepared(command: int, layout: str, *fields: object) -> Callable[[], int]:
    """Returns the system call with its arguments packed, which takes longer than making it."""
    if (number := _SYSTEM_CALL.get(platform.machine())) is None:
        raise OSError(errno.ENOSYS, f"Sentinel has no eBPF for {platform.machine()}")
    attributes = ctypes.create_string_buffer(struct.pack("=" + layout, *fields), 128)
    return partial(libc.call, "syscall", ctypes.c_long(number), ctypes.c_long(command), attributes, ctypes.c_long(128))
