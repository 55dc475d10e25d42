"""Assembles eBPF from text. The encoding is RFC 9669's, for a little-endian machine.

name:                              a label
r1 = r2     r1 += 8                also -=, &=, <<= and >>=; a constant may be a sum of numbers and symbols
r1 = u32[r2 + 4]                   a load; u8 and u64 too
u32[r1 + 4] = r2                   a store, of a register or a constant
atomic u64[r1] += r2
r1 = kernel u64[r6 + mm_struct.arg_start]
                                   a load from kernel memory, which gives 0 on a fault. It is a call, so it
                                   destroys r0 to r5, and it uses the stack's top eight bytes
r1 = user u64[r7]                  the same, from the process's memory
r1 = wide 4294967296               a constant of 64 bits
r1 = map NAME     r1 = value NAME  a map; the address of a one-element array's value
if r1 != 0 goto name               also ==, >, >=, <, <=, & and the signed s<=
goto name     call HELPER     exit
"""

import re
import struct
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

_HELPERS = {
    "map_lookup_elem": 1,
    "map_update_elem": 2,
    "map_delete_elem": 3,
    "get_current_task": 35,
    "probe_read_user": 112,
    "probe_read_kernel": 113,
    "probe_read_user_str": 114,
    "probe_read_kernel_str": 115,
    "ktime_get_boot_ns": 125,
    "ringbuf_output": 130,
    "ringbuf_query": 134,
}
_ARITHMETIC = {"+=": 0x07, "-=": 0x17, "&=": 0x57, "<<=": 0x67, ">>=": 0x77, "=": 0xB7}
_JUMPS = {"==": 0x15, ">": 0x25, ">=": 0x35, "&": 0x45, "!=": 0x55, "<": 0xA5, "<=": 0xB5, "s<=": 0xD5}
_SIZES = {"8": 0x10, "32": 0x00, "64": 0x18}
_FROM_REGISTER = 0x08
_KERNEL_FUNCTION = 2
_LOAD_WIDE, _LOAD, _STORE_CONSTANT, _STORE, _ATOMIC_ADD = 0x18, 0x61, 0x62, 0x63, 0xC3
_GOTO, _CALL, _EXIT = 0x05, 0x85, 0x95
_MEMORY = r"u(8|32|64)\[r(\d+)(?: \+ (.+))?\]"

Symbols = Callable[[str], int]


class _Instruction(NamedTuple):
    code: int
    target: int = 0
    source: int = 0
    offset: int | str = 0  # or the label to jump to
    constant: int = 0


def assemble(text: str, symbols: Symbols, *, direct: bool = False) -> bytes:
    """With `direct`, loads from kernel memory are plain instructions, which cost far less. That needs Linux 6.2."""
    program: list[_Instruction] = []
    labels: dict[str, int] = {}
    for line in filter(None, (line.partition("#")[0].strip() for line in text.split("\n"))):
        if not line.endswith(":"):
            program += _translate(line, symbols, direct)
        elif labels.setdefault(line[:-1], len(program)) != len(program):
            raise ValueError(f"the label `{line}` is used twice")
    encoded = bytearray()
    for at, (code, target, source, offset, constant) in enumerate(program):
        distance = labels[offset] - at - 1 if isinstance(offset, str) else offset
        encoded += struct.pack("<BBhI", code, source << 4 | target, distance, constant & 0xFFFFFFFF)
    return bytes(encoded)


def lines(each: Iterable[str]) -> str:
    return "\n".join(each)


def word_of(text: str, size: int = 4) -> int:
    """Returns the number that a load of the text's first `size` bytes gives."""
    return int.from_bytes(text.encode()[:size], "little")


def _translate(line: str, symbols: Symbols, direct: bool = False) -> Iterator[_Instruction]:
    def total(terms: str | None) -> int:
        return sum(int(term, 0) if term[0] in "-0123456789" else symbols(term) for term in (terms or "0").split(" + "))

    def with_operand(code: int, target: str, operand: str, label: int | str = 0) -> _Instruction:
        if re.fullmatch(r"r\d+", operand):
            return _Instruction(code | _FROM_REGISTER, int(target), int(operand[1:]), label)
        return _Instruction(code, int(target), 0, label, total(operand))

    if line == "exit":
        yield _Instruction(_EXIT)
    elif match := re.fullmatch(r"call (\w+)", line):
        yield _Instruction(_CALL, constant=_HELPERS[match[1]])
    elif match := re.fullmatch(r"goto (\w+)", line):
        yield _Instruction(_GOTO, offset=match[1])
    elif match := re.fullmatch(r"if r(\d+) (\S+) (.+) goto (\w+)", line):
        yield with_operand(_JUMPS[match[2]], match[1], match[3], match[4])
    elif match := re.fullmatch(r"r(\d+) = wide (\d+)", line):
        yield _Instruction(_LOAD_WIDE, int(match[1]), constant=int(match[2]))
        yield _Instruction(0, constant=int(match[2]) >> 32)
    elif match := re.fullmatch(r"r(\d+) = (map|value) (\w+)", line):
        yield _Instruction(_LOAD_WIDE, int(match[1]), 1 if match[2] == "map" else 2, 0, symbols(match[3]))
        yield _Instruction(0)
    elif direct and (match := re.fullmatch(rf"r(\d+) = kernel {_MEMORY}", line)):
        # The verifier removes this call, and guards the load against faults. Any type that begins with a number serves.
        target, bits, base, offset = match.groups()
        for step in (f"r1 = r{base}", f"r1 += {total(offset)}", "r2 = id.timespec64"):
            yield from _translate(step, symbols)
        yield _Instruction(_CALL, source=_KERNEL_FUNCTION, constant=symbols("id.bpf_rdonly_cast"))
        yield from _translate(f"r{target} = u{bits}[r0]", symbols)
    elif match := re.fullmatch(rf"r(\d+) = (kernel|user) {_MEMORY}", line):
        target, space, bits, base, offset = match.groups()
        arguments = (f"r3 = r{base}", f"r3 += {total(offset)}", f"r2 = {int(bits) // 8}", "r1 = r10", "r1 += -8")
        for step in (*arguments, f"call probe_read_{space}", f"r{target} = u{bits}[r10 + -8]"):
            yield from _translate(step, symbols)
    elif match := re.fullmatch(rf"r(\d+) = {_MEMORY}", line):
        yield _Instruction(_LOAD | _SIZES[match[2]], int(match[1]), int(match[3]), total(match[4]))
    elif match := re.fullmatch(rf"atomic {_MEMORY} \+= r(\d+)", line):
        yield _Instruction(_ATOMIC_ADD | _SIZES[match[1]], int(match[2]), int(match[4]), total(match[3]))
    elif match := re.fullmatch(rf"{_MEMORY} = r(\d+)", line):
        yield _Instruction(_STORE | _SIZES[match[1]], int(match[2]), int(match[4]), total(match[3]))
    elif match := re.fullmatch(rf"{_MEMORY} = (.+)", line):
        yield _Instruction(_STORE_CONSTANT | _SIZES[match[1]], int(match[2]), 0, total(match[3]), total(match[4]))
    elif match := re.fullmatch(r"r(\d+) (\S*=) (.+)", line):
        yield with_operand(_ARITHMETIC[match[2]], match[1], match[3])
    else:
        raise ValueError(f"`{line}` is not an instruction")
