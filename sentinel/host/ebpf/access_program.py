"""The program that reports files and connections. It runs as each system call returns, and most leave it at once.

Every kernel with eBPF has that tracepoint, which is not so for kprobes or security hooks. The program shares the ring
with those in `programs`, so all events keep their order, but it stops while the ring is still mostly free. What it
cannot report it counts in `unseen`, which ends no span. Further symbols that the loader gives:

    marks            see `marks`
    written, PERIOD  see `folding_program`
    ROOM             how full the ring may be for an ordinary file; half as much again for all else

A record's body is a number, a name as the process gave it, and then the names of the path that this starts from. The
number is an inode, or for WRITES a count of files and, in its high half, how far above this file their folder is.
The body of a connection is its `struct sockaddr`.
"""

from collections.abc import Iterable
from typing import NamedTuple

from sentinel.host.audit.records import Syscall, calls_of
from sentinel.host.ebpf import folding_program, marks
from sentinel.host.ebpf.assembler import lines, word_of
from sentinel.host.ebpf.programs import RECORD_SIZE, SOUND_ALARM, climb, end, fill_header, find_root, find_scratch, send
from sentinel.model import login_libraries
from sentinel.model.sensitive_paths import CREDENTIAL_NAMES, CREDENTIALS, KEY_ENDINGS, KEY_NAMES, SYSTEM_CREDENTIALS

TRACEPOINT = "sys_exit"
_ADDRESSING = ("connect", "send", "message")
_STATE = ("opened", "folder", "name", "new_folder", "new_name", "limit", "name_hash", "last", "last_time")
CONSTANTS = {
    **folding_program.CONSTANTS,
    # These are kept for each processor.
    **{name: RECORD_SIZE + 8 * place for place, name in enumerate((*_STATE, *folding_program.STATE))},
    "AT_FDCWD": -100,
    "S_IFMT": 0o170000,
    "S_IFREG": 0o100000,
    "PAUSE": 100_000_000,  # nanoseconds, within which a repeat is left out
    "DOT": ord("."),
    "SLASH": ord("/"),
}


class _Machine(NamedTuple):
    architecture: bytes  # as audit names it
    number: str
    arguments: tuple[str, ...]
    flags: str  # of the thread, in which
    narrow: int  # says that the call is a 32-bit program's, whose numbers differ


MACHINES = {
    "x86_64": _Machine(
        b"c000003e",
        "pt_regs.orig_ax",
        ("pt_regs.di", "pt_regs.si", "pt_regs.dx", "pt_regs.r10", "pt_regs.r8"),
        "thread_info.status",
        0x2,
    ),
    "aarch64": _Machine(
        b"c00000b7",
        "pt_regs.syscallno",
        ("pt_regs.orig_x0", *(f"pt_regs.regs + {8 * place}" for place in range(1, 5))),
        "thread_info.flags",
        1 << 22,
    ),
}


def program(machine: _Machine) -> str:
    families = ("open", "unlink", "rename", "truncate", "link", *_ADDRESSING)
    calls = calls_of(machine.architecture, families)
    calls = {number: call for number, call in calls.items() if (call.family, call.folder) != ("truncate", 0)}
    return f"""
        u64[r10 + CONTEXT] = r1
        r7 = u64[r1]
        r0 = kernel u32[r7 + {machine.number}]
        {lines(f"if r0 == {number} goto {_when_wanted(call)}" for number, call in calls.items())}
        goto done
    wanted_if_it_worked:
        r1 = u64[r10 + CONTEXT]
        r1 = u64[r1 + 8]
        if r1 > 0x7FFFFFFF goto done
    wanted:
        u64[r10 + NUMBER] = r0
        {find_scratch("3")}
        r0 = u64[r10 + TASK]
        r0 = kernel u32[r0 + task_struct.thread_info + {machine.flags}]
        if r0 & {machine.narrow} goto done
        r1 = u64[r10 + CONTEXT]
        r8 = u64[r1 + 8]                # the result; r7 has the registers
        u64[r6 + limit] = ROOM
        r0 = u64[r10 + NUMBER]
        {lines(f"if r0 == {number} goto call_{number}" for number in calls)}
        goto done
        {lines(_arguments(number, call, machine) for number, call in calls.items())}
        {_opened()}
        {_ADDRESSED}

    urgent:
        r1 = u64[r6 + limit]
        r1 >>= 1
        r1 += ROOM
        u64[r6 + limit] = r1
    ordinary:
        r1 = map ring
        r2 = 0
        call ringbuf_query
        r1 = u64[r6 + limit]
        if r0 > r1 goto loss
        {fill_header()}
        r1 = u32[r6 + kind]
        if r1 != CONNECT goto file
        r3 = 24
        {send()}
        goto done
    file:
        {find_root()}
        r1 = u64[r6 + opened]
        if r1 == 0 goto named
        u32[r6 + body + 8] = 0
        u32[r6 + size] = 9
        r7 = r1
        r7 += file.f_path
        goto walk_new_name
    named:
        {_start_of("folder", "name", absent="second")}
        {climb("name")}
        {send()}
    second:
        u32[r6 + kind] = WRITE
        {_start_of("new_folder", "new_name", absent="done")}
        {climb("new_name")}
        {send()}
        {end("unseen")}
    """


def _when_wanted(call: Syscall) -> str:
    """An attempt to connect counts, however it ends. Most of a compiler's opens fail, and need no further look."""
    return "wanted" if call.family in _ADDRESSING else "wanted_if_it_worked"


def _arguments(number: int, call: Syscall, machine: _Machine) -> str:
    """Returns code that stores the arguments of one system call that the record needs."""

    def argument(place: int) -> str:
        return f"kernel u64[r7 + {machine.arguments[place]}]"

    def named(folder: str, name: str, at: int | None, otherwise: int) -> str:
        start = "AT_FDCWD" if at is None else argument(at)
        given = argument(otherwise if at is None else at + 1)
        return f"r0 = {start} \n u64[r6 + {folder}] = r0 \n r0 = {given} \n u64[r6 + {name}] = r0"

    code = [f"call_{number}:"]
    if call.family in _ADDRESSING:
        code.append(f"r7 = {argument(4 if call.family == 'send' else 1)}")
        code += ["r7 = user u64[r7]"] if call.family == "message" else []
        return lines([*code, "goto addressed"])
    if call.family == "open":
        return lines([*code, "goto file_opened"])
    code += [f"u64[r6 + {field}] = 0" for field in ("opened", "body", "name", "new_name")]
    code.append(f"u32[r6 + kind] = {'WRITE' if call.family == 'truncate' else 'DELETE'}")
    if call.family != "link":
        code.append(named("folder", "name", call.folder, 0))
    if call.family in ("link", "rename"):
        code.append(named("new_folder", "new_name", call.destination_folder, 1))
    if call.family == "unlink":
        return lines([*code, "goto ordinary"])
    return lines([*code, SOUND_ALARM, "goto urgent"])  # the sensor resolves the links in a name, which may not last


def _opened() -> str:
    """Returns code for an open. It skips reads unless the inode, or the start or end of a name, suggests a secret."""
    names, folders = {".env", *CREDENTIAL_NAMES, *KEY_NAMES, *login_libraries.FILES}, {*login_libraries.FOLDERS}
    for *_, folder, name in (f"/{path}".split("/") for path in (*CREDENTIALS, *SYSTEM_CREDENTIALS)):
        if name == "*" or folder.startswith("."):
            folders.add(folder)
        else:
            names.add(name)
    return f"""
    file_opened:
        {_file_of("r8")}
        if r7 == 0 goto done            # another thread has closed it
        u64[r6 + opened] = r7
        r8 = kernel u64[r7 + file.f_inode]
        r0 = kernel u32[r8 + inode.i_mode]
        r0 &= S_IFMT
        if r0 != S_IFREG goto done
        r9 = kernel u32[r7 + file.f_mode]
        r9 &= 3                         # 1 to read, 2 to write
        if r9 == 0 goto done
        r9 += READ + -1
        u32[r6 + kind] = r9
        r0 = kernel u64[r8 + inode.i_ino]
        u64[r6 + body] = r0
        r7 = kernel u64[r7 + file.f_path + path.dentry]
        r0 = kernel u64[r7 + dentry.d_name + qstr.hash_len]
        u64[r6 + name_hash] = r0
        r0 = u64[r6 + body]
        {marks.jump_if("r0", marks.SECRET, "secret")}
        r9 = kernel u64[r7 + dentry.d_name + qstr.name]
        r8 = kernel u32[r9]
        {_if_starts("r8", names)}
        r0 = u32[r6 + name_hash + 4]    # the name's length
        r0 += r9
        r0 = kernel u32[r0 + -4]
        {_if_starts("r0", KEY_ENDINGS)}
        r0 = kernel u64[r7 + dentry.d_parent]
        r0 = kernel u64[r0 + dentry.d_name + qstr.name]
        r0 = kernel u32[r0]
        {_if_starts("r0", folders)}
        r1 = u32[r6 + kind]
        if r1 == READ goto done
        u32[r6 + kind] = WRITE          # nor does it matter that such a file is read as well
        r0 &= 0xFF
        if r0 == DOT goto stands_out
        {marks.jump_if("r8", marks.SPARED_NAME, "stands_out")}
        r8 &= 0xFF
        if r8 == DOT goto stands_out
        r0 = u64[r6 + body]
        {marks.jump_if("r0", marks.SPARED, "stands_out")}
        {folding_program.fold()}
    by_name:
        {_unless_repeated_file("ordinary")}
        goto ordinary
    secret:
        {SOUND_ALARM}
    stands_out:
        {_unless_repeated_file("file")}
        goto urgent
    """


def _if_starts(register: str, names: Iterable[str]) -> str:
    return lines(f"if {register} == {start} goto stands_out" for start in sorted(set(map(word_of, names))))


def _unless_repeated_file(label: str) -> str:
    return f"r8 = u64[r6 + name_hash] \n {_unless_repeated(label)}"


def _unless_repeated(label: str) -> str:
    """Returns code that exits if this process has just done the same to target r8."""
    return f"""
        r1 = u32[r10 + KEY]
        r1 <<= 8
        r8 += r1
        r1 = u32[r6 + kind]
        r8 += r1
        call ktime_get_boot_ns
        r2 = r0
        r1 = u64[r6 + last_time]
        r2 -= r1
        r1 = u64[r6 + last]
        if r1 != r8 goto new_{label}
        if r2 < PAUSE goto done
    new_{label}:
        u64[r6 + last] = r8
        u64[r6 + last_time] = r0
    """


# The `struct sockaddr` is at r7.
_ADDRESSED = f"""
    addressed:
        if r7 == 0 goto done
        r8 = user u64[r7]
        u64[r6 + body] = r8
        u32[r6 + kind] = CONNECT
        r0 = r8
        r0 &= 0xFFFF
        if r0 == 2 goto internet
        if r0 != 10 goto done
        r0 = user u64[r7 + 8]
        u64[r6 + body + 8] = r0
        r8 += r0
        r0 = user u64[r7 + 16]
        u64[r6 + body + 16] = r0
        r8 += r0
    internet:
        {_unless_repeated("address")}
"""


def _start_of(folder: str, name: str, absent: str) -> str:
    """Copies a name that the process gave, and finds for r7 the `struct path` that it starts from."""
    return f"""
        r3 = u64[r6 + {name}]
        if r3 == 0 goto {absent}
        r1 = r6
        r1 += body + 8
        r2 = PATH_MAX
        call probe_read_user_str
        if r0 s<= 0 goto loss
        r0 += 8
        u32[r6 + size] = r0
        u32[r6 + value] = 1
        r0 = u32[r6 + body + 8]
        r0 &= 0xFF
        if r0 == SLASH goto send_{name}
        r8 = u32[r6 + {folder}]
        if r8 > 0x7FFFFFFF goto in_working_{folder}
        {_file_of("r8")}
        r7 += file.f_path
        goto walk_{name}
    in_working_{folder}:
        r0 = u64[r10 + TASK]
        r7 = kernel u64[r0 + task_struct.fs]
        r7 += fs_struct.pwd
    walk_{name}:
    """


def _file_of(descriptor: str) -> str:
    """Returns code that puts the descriptor's `struct file` in r7."""
    return f"""
        r0 = u64[r10 + TASK]
        r0 = kernel u64[r0 + task_struct.files]
        r0 = kernel u64[r0 + files_struct.fdt]
        r0 = kernel u64[r0 + fdtable.fd]
        {descriptor} <<= 3
        r0 += {descriptor}
        r7 = kernel u64[r0]
    """
