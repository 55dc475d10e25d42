"""The table by which the kernel knows inodes and names that matter. Looking in a hash map would slow every open.

A number's byte is shared with other numbers. A false match only has the kernel report a file that it need not.
"""

from collections.abc import Iterable, Mapping

SIZE = 1 << 16
SECRET = 1  # the inode of a file of credentials
SPARED = 2  # the inode of another file or folder whose changes are never folded
SPARED_NAME = 4  # the first four bytes of the name of such a file


def table(numbers: Mapping[int, Iterable[int]]) -> bytes:
    """Returns the content of the map `marks`, given the numbers that have each mark."""
    marks = bytearray(SIZE)
    for mark, marked in numbers.items():
        for number in marked:
            marks[(number + (number >> 16)) % SIZE] |= mark
    return bytes(marks)


def jump_if(register: str, mark: int, label: str) -> str:
    """Returns code that jumps if the register's number has the mark. It destroys r1 and r2."""
    return f"""
        r2 = {register}
        r2 >>= 16
        r2 += {register}
        r2 &= {SIZE - 1}
        r1 = value marks
        r1 += r2
        r1 = u8[r1]
        if r1 & {mark} goto {label}
    """
