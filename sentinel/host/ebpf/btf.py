"""Where this kernel keeps the members of its structures: Documentation/bpf/btf.rst."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager

VMLINUX = "/sys/kernel/btf/vmlinux"

_MAGIC = 0xEB9F
_STRUCT, _UNION, _FUNCTION = 4, 5, 12
_QUALIFIERS = (8, 9, 10, 11, 18)  # typedef, volatile, const, restrict, type tag
# After a type's three words come so many more, by its kind: once, or for each member.
_WORDS_ONCE = {1: 1, 3: 3, 14: 1, 17: 1}
_WORDS_EACH = {_STRUCT: 3, _UNION: 3, 6: 2, 13: 2, 15: 3, 19: 3}
_LAST_KIND = 19
_MAX_NESTING = 32


@contextmanager
def _as_damage() -> Iterator[None]:
    try:
        yield
    except (struct.error, IndexError, TypeError) as error:
        raise ValueError("its BTF is cut short or damaged") from error


class Btf:
    """Reads a kernel's type information. Raises ValueError if it cannot, so that the next sensor is tried."""

    @_as_damage()
    def __init__(self, raw: bytes) -> None:
        magic, _, _, header, types_at, types_size, names_at, names_size = struct.unpack_from("=HBBIIIII", raw)
        if magic != _MAGIC:
            raise ValueError("its description of its types is not BTF")
        self._names = raw[header + names_at : header + names_at + names_size]
        self._words = words = memoryview(raw)[header + types_at : header + types_at + types_size].cast("I")
        self._starts = [0]  # by type id, of which 0 is void
        self._structs: dict[str, int] = {}
        self._ids: dict[str, int] = {}  # of structures, and of the functions that programs may call
        at = 0
        while at < len(words):
            kind, members = words[at + 1] >> 24 & 0x1F, words[at + 1] & 0xFFFF
            if kind > _LAST_KIND:
                raise ValueError(f"its BTF has a type of the unknown kind {kind}")
            if kind == _STRUCT and words[at]:
                self._structs.setdefault(self._name(words[at]), at)
            if kind == _STRUCT or (kind == _FUNCTION and self._names.startswith(b"bpf_", words[at])):
                self._ids.setdefault(self._name(words[at]), len(self._starts))
            self._starts.append(at)
            at += 3 + _WORDS_ONCE.get(kind, 0) + _WORDS_EACH.get(kind, 0) * members

    @_as_damage()
    def value(self, symbol: str) -> int:
        """The offset in bytes of `STRUCT.MEMBER`, the size for `sizeof.STRUCT`, or the type id for `id.NAME`."""
        name, _, member = symbol.partition(".")
        if name == "id" and member in self._ids:
            return self._ids[member]
        if name == "sizeof" and member in self._structs:
            return self._words[self._structs[member] + 2]
        for found, bits in self._members(self._structs[name]) if name in self._structs else ():
            if found == member:
                return bits // 8
        raise ValueError(f"it has no {symbol}")

    def _members(self, start: int, depth: int = 0) -> Iterator[tuple[str, int]]:
        """Yields each member's name and offset in bits, including the members of anonymous structures and unions."""
        words = self._words
        if depth > _MAX_NESTING:
            raise ValueError("its BTF has a type that holds itself")
        if (kind := words[start + 1] >> 24 & 0x1F) in _QUALIFIERS:
            yield from self._members(self._starts[words[start + 2]], depth + 1)
        for number in range(words[start + 1] & 0xFFFF if kind in (_STRUCT, _UNION) else 0):
            name, type_id, bits = words[start + 3 + 3 * number : start + 6 + 3 * number]
            bits &= 0xFFFFFF  # the top byte is a bit field's width
            if name:
                yield self._name(name), bits
            else:
                yield from ((inner, bits + more) for inner, more in self._members(self._starts[type_id], depth + 1))

    def _name(self, at: int) -> str:
        return self._names[at : self._names.index(0, at)].decode()
