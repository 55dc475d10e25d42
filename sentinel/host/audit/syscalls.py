"""The system calls that matter, by architecture and number, as `ausyscall ARCH --dump` lists them."""

from typing import Literal, NamedTuple

Family = Literal["exec", "fork", "exit", "unlink", "rename", "truncate", "open", "other", "foreign"]


class Syscall(NamedTuple):
    """Each number is the position of an argument, or None where the call has no such argument."""

    family: Family
    flags: int | None = None
    folder: int | None = None  # the descriptor that a relative name starts from
    destination_folder: int | None = None


OTHER = Syscall("other")
FOREIGN = Syscall("foreign")  # of an architecture whose numbers are not listed here
PROCESS_FAMILIES = frozenset({"exec", "fork", "exit"})

_ARCHITECTURES = (b"c000003e", b"40000003", b"c00000b7")  # x86-64, i386, aarch64
_NUMBERS = {
    "execve": (Syscall("exec"), (59, 11, 221)),
    "execveat": (Syscall("exec"), (322, 358, 281)),
    "fork": (Syscall("fork"), (57, 2, None)),
    "vfork": (Syscall("fork"), (58, 190, None)),
    "clone": (Syscall("fork", flags=0), (56, 120, 220)),
    "clone3": (Syscall("fork"), (435, 435, 435)),
    "exit_group": (Syscall("exit"), (231, 252, 94)),
    "unlink": (Syscall("unlink"), (87, 10, None)),
    "rmdir": (Syscall("unlink"), (84, 40, None)),
    "unlinkat": (Syscall("unlink", folder=0), (263, 301, 35)),
    "rename": (Syscall("rename"), (82, 38, None)),
    "renameat": (Syscall("rename", folder=0, destination_folder=2), (264, 302, 38)),
    "renameat2": (Syscall("rename", folder=0, destination_folder=2), (316, 353, 276)),
    "truncate": (Syscall("truncate"), (76, 92, 45)),
    "truncate64": (Syscall("truncate"), (None, 193, None)),
    "ftruncate": (Syscall("truncate", folder=0), (77, 93, 46)),
    "ftruncate64": (Syscall("truncate", folder=0), (None, 194, None)),
    "creat": (Syscall("truncate"), (85, 8, None)),
    "open": (Syscall("open", flags=1), (2, 5, None)),
    "openat": (Syscall("open", flags=2, folder=0), (257, 295, 56)),
    "openat2": (Syscall("open", folder=0), (437, 437, 437)),
}
_TABLES = {
    architecture: {b"%d" % number: call for call, numbers in _NUMBERS.values() if (number := numbers[column])}
    for column, architecture in enumerate(_ARCHITECTURES)
}


def process_calls(architecture: bytes) -> list[int]:
    return [int(number) for number, call in _TABLES[architecture].items() if call.family in PROCESS_FAMILIES]


def identify(architecture: bytes, number: bytes) -> Syscall:
    table = _TABLES.get(architecture)
    return FOREIGN if table is None else table.get(number, OTHER)
