"""The three programs that report processes, in the language of `assembler`.

r0 is a call's result, r1 to r5 are its arguments, r6 to r9 survive it, and r10 is the top of the stack. Throughout,
r6 points to the record being built. A symbol with a dot is an offset from BTF. Those that the loader gives are:

    UID, NAMESPACE   the watched user, and the inode of the sensor's pid namespace
    ring             the records, on their way to the sensor
    alarm            a second ring, whose empty records tell the sensor not to put off reading the first
    ALARM_LEVEL      how full the first may be before that
    losses           how many events could not be reported
    followed         the watched user's processes and their descendants, who may have become another user
    scratch          room to build a record in, for each processor and program
"""

import struct
from enum import IntEnum


class Record(IntEnum):
    FORK = 0  # value: the child
    EXIT = 1  # value: the wait status
    EXEC = 2  # value: the arguments' full length. Its parts come before it, with the same pid and time:
    EXE = 3  # body: a path's names, last first; value: 1 if they reach the root
    CWD = 4
    ARGUMENTS = 5  # body: a piece of them; value: where it begins
    # Those of `access_program`. value: 1 if the path reaches the root
    READ = 6
    WRITE = 7
    READ_AND_WRITE = 8
    WRITES = 9  # to many files beneath a folder above this one
    DELETE = 10
    CONNECT = 11


HEADER = struct.Struct("=QQIIIII4x")  # time, losses so far, kind, pid, ppid, uid, value
_PIECE = 16 << 10
RECORD_SIZE = HEADER.size + _PIECE
SCRATCH_SIZE = RECORD_SIZE + 128

CONSTANTS = {
    **{kind.name: kind.value for kind in Record},
    "time": 0,
    "lost": 8,
    "kind": 16,
    "pid": 20,
    "ppid": 24,
    "uid": 28,
    "value": 32,
    "size": 36,
    "body": 40,
    # On the stack.
    "CONTEXT": -16,
    "TASK": -24,
    "KEY": -32,
    "LEVEL": -40,
    "NUMBER": -48,
    "ROOT": -56,
    "ROOT_MOUNT": -64,
    "PIECE": _PIECE,
    "MAX_PIECES": 64,  # a sealed entry holds 1 MiB
    "MAX_DEPTH": 96,
    "PATH_MAX": 4096,
    "NAME_MAX": 255,
    "MAX_PID_NS_LEVEL": 32,
    "SIGNAL_GROUP_EXIT": 4,
}


def _begin(kind: str) -> str:
    return f"""
        u64[r10 + CONTEXT] = r1
        {find_scratch(kind)}
        {fill_header()}
    """


def find_scratch(slot: str) -> str:
    """Returns code that exits unless the current process is watched, and else points r6 at a scratch record."""
    return f"""
        call get_current_task
        u64[r10 + TASK] = r0
        r9 = r0
        r0 = kernel u32[r9 + task_struct.tgid]
        u32[r10 + KEY] = r0
        r0 = kernel u64[r9 + task_struct.cred]
        r9 = kernel u32[r0 + cred.uid]
        r1 = value UID
        r1 = u32[r1]
        if r9 == r1 goto watched
        r1 = map followed
        r2 = r10
        r2 += KEY
        call map_lookup_elem
        if r0 == 0 goto done
    watched:
        u32[r10 + -8] = {slot}
        r1 = map scratch
        r2 = r10
        r2 += -8
        call map_lookup_elem
        if r0 == 0 goto done
        r6 = r0
        u32[r6 + uid] = r9
    """


SOUND_ALARM = """
        r1 = map alarm
        r2 = r6
        r3 = 0
        r4 = 0
        call ringbuf_output             # if it is full, the alarm is sounding already
"""


def fill_header() -> str:
    """Returns code that begins a record, and sounds the alarm if the ring is filling."""
    return f"""
        r1 = map ring
        r2 = 0
        call ringbuf_query
        if r0 < ALARM_LEVEL goto has_room
        {SOUND_ALARM}
    has_room:
        call ktime_get_boot_ns
        u64[r6 + time] = r0

        # A process has a pid in its own namespace and in each one above. Find the sensor's among them.
        r0 = u64[r10 + TASK]
        r0 = kernel u64[r0 + task_struct.group_leader]
        r7 = kernel u64[r0 + task_struct.thread_pid]
        r8 = pid.numbers
        r9 = 0
    next_level:
        r0 = r7
        r0 += r8
        r0 = kernel u64[r0 + upid.ns]
        r0 = kernel u32[r0 + pid_namespace.ns + ns_common.inum]
        r1 = value NAMESPACE
        r1 = u32[r1]
        if r0 == r1 goto found_level
        r8 += sizeof.upid
        r9 += 1
        if r9 > MAX_PID_NS_LEVEL goto done
        r0 = kernel u32[r7 + pid.level]
        if r0 >= r9 goto next_level
        goto done                       # it is outside the container that the sensor runs in
    found_level:
        u64[r10 + LEVEL] = r9
        u64[r10 + NUMBER] = r8

        r0 = u64[r10 + TASK]
        {_store_pid("pid")}
        r0 = u64[r10 + TASK]
        r0 = kernel u64[r0 + task_struct.real_parent]
        {_store_pid("ppid")}
    """


def _store_pid(field: str) -> str:
    """Returns code that stores the pid of the task in r0, as the sensor's namespace numbers it, or 0 if outside."""
    return f"""
        u32[r6 + {field}] = 0
        r0 = kernel u64[r0 + task_struct.group_leader]
        r7 = kernel u64[r0 + task_struct.thread_pid]
        r0 = kernel u32[r7 + pid.level]
        r1 = u64[r10 + LEVEL]
        if r0 < r1 goto stored_{field}
        r1 = u64[r10 + NUMBER]
        r7 += r1
        r0 = kernel u32[r7 + upid.nr]
        u32[r6 + {field}] = r0
    stored_{field}:
    """


def _send(kind: str) -> str:
    return f"""
        u32[r6 + kind] = {kind}
        {send()}
    """


def send() -> str:
    """Returns code that sends the record with r3 bytes of body, and the count of losses, which locates any gap."""
    return """
        r1 = value losses
        r1 = u64[r1]
        u64[r6 + lost] = r1
        r1 = map ring
        r2 = r6
        r3 += body
        r4 = 0
        call ringbuf_output
        if r0 != 0 goto loss
    """


def _send_path(kind: str) -> str:
    return f"""
        u32[r6 + size] = 0
        {climb(kind)}
        {_send(kind)}
    """


def find_root() -> str:
    """Returns code that saves the process's root for `climb`, and leaves its `fs_struct` in r7."""
    return """
        r0 = u64[r10 + TASK]
        r7 = kernel u64[r0 + task_struct.fs]
        r0 = kernel u64[r7 + fs_struct.root + path.dentry]
        u64[r10 + ROOT] = r0
        r0 = kernel u64[r7 + fs_struct.root + path.mnt]
        u64[r10 + ROOT_MOUNT] = r0
    """


def climb(kind: str) -> str:
    """Adds to the body the `struct path` at r7, as the process itself would name it. This is the kernel's d_path()."""
    return f"""
        r8 = kernel u64[r7 + path.mnt]
        r7 = kernel u64[r7 + path.dentry]
        u32[r6 + value] = 0
        r9 = MAX_DEPTH
    climb_{kind}:
        if r9 == 0 goto send_{kind}
        r9 -= 1
        r1 = u64[r10 + ROOT]
        if r7 != r1 goto below_root_{kind}
        r1 = u64[r10 + ROOT_MOUNT]
        if r8 == r1 goto whole_{kind}
    below_root_{kind}:
        r0 = kernel u64[r8 + vfsmount.mnt_root]
        if r0 != r7 goto name_{kind}
        r8 -= mount.mnt                 # the top of a mount: go on from where it is mounted
        r7 = kernel u64[r8 + mount.mnt_mountpoint]
        r0 = kernel u64[r8 + mount.mnt_parent]
        if r0 == r8 goto whole_{kind}
        r8 = r0
        r8 += mount.mnt
        goto climb_{kind}
    name_{kind}:
        r3 = kernel u64[r7 + dentry.d_name + qstr.name]
        r2 = u32[r6 + size]
        if r2 > PATH_MAX goto send_{kind}
        r1 = r6
        r1 += body
        r1 += r2
        r2 = NAME_MAX + 1
        call probe_read_kernel_str
        if r0 s<= 0 goto send_{kind}
        r1 = u32[r6 + size]
        r1 += r0
        u32[r6 + size] = r1
        r0 = kernel u64[r7 + dentry.d_parent]
        if r0 == r7 goto send_{kind}    # in no folder, as a memfd is
        r7 = r0
        goto climb_{kind}
    whole_{kind}:
        u32[r6 + value] = 1
    send_{kind}:
        r3 = u32[r6 + size]
        if r3 > PIECE goto loss         # it never is, but the verifier cannot know
    """


_FOLLOW = """
        r1 = map followed
        r2 = r10
        r2 += KEY
        r3 = r2                         # the value is not used
        r4 = 0
        call map_update_elem
        if r0 != 0 goto loss
"""


def end(counter: str = "losses") -> str:
    return f"""
    done:
        r0 = 0
        exit
    loss:
        r1 = value {counter}
        r2 = 1
        atomic u64[r1] += r2
        goto done
    """


# Runs in the parent, before the child does. Its arguments are the two tasks.
_FORK = f"""
        {_begin("FORK")}
        r8 = u64[r10 + CONTEXT]
        r8 = u64[r8 + 8]
        r9 = kernel u32[r8 + task_struct.tgid]
        r0 = kernel u32[r8 + task_struct.pid]
        if r0 != r9 goto done           # a thread
        u32[r10 + KEY] = r9
        {_FOLLOW}
        r0 = r8
        {_store_pid("value")}
        r3 = 0
        {_send("FORK")}
        {end()}
"""

# Runs once an exec has succeeded, and before the new program can change its arguments.
_EXEC = f"""
        {_begin("EXEC")}
        {_FOLLOW}
        {find_root()}
        r7 += fs_struct.pwd
        {_send_path("CWD")}

        r0 = u64[r10 + TASK]
        r0 = kernel u64[r0 + task_struct.mm]
        r7 = kernel u64[r0 + mm_struct.exe_file]
        r7 += file.f_path
        {_send_path("EXE")}

        r0 = u64[r10 + TASK]
        r8 = kernel u64[r0 + task_struct.mm]
        r7 = kernel u64[r8 + mm_struct.arg_start]
        r0 = kernel u64[r8 + mm_struct.arg_end]
        r0 -= r7
        u32[r6 + size] = r0
        u32[r6 + value] = 0
        r9 = MAX_PIECES
    next_piece:
        r8 = u32[r6 + size]
        r1 = u32[r6 + value]
        r8 -= r1
        if r8 == 0 goto finish
        if r8 <= PIECE goto copy
        r8 = PIECE
    copy:
        r3 = r7
        r3 += r1
        r2 = r8
        r1 = r6
        r1 += body
        call probe_read_user
        if r0 != 0 goto finish          # paged out already: the sensor sees that some are missing
        r3 = r8
        {_send("ARGUMENTS")}
        r1 = u32[r6 + value]
        r1 += r8
        u32[r6 + value] = r1
        r9 -= 1
        if r9 != 0 goto next_piece
    finish:
        r1 = u32[r6 + size]
        u32[r6 + value] = r1
        r3 = 0
        {_send("EXEC")}
        {end()}
"""

# Runs for every thread that ends.
_EXIT = f"""
        {_begin("EXIT")}
        r8 = u64[r10 + TASK]
        r7 = kernel u64[r8 + task_struct.signal]
        r0 = kernel u32[r7 + signal_struct.live]
        if r0 != 0 goto done            # other threads go on
        r1 = map followed
        r2 = r10
        r2 += KEY
        call map_delete_elem

        # The status that wait() will give: wait_task_zombie() in kernel/exit.c.
        r9 = kernel u32[r7 + signal_struct.group_exit_code]
        r0 = kernel u32[r7 + signal_struct.flags]
        if r0 & SIGNAL_GROUP_EXIT goto report
        r0 = kernel u64[r8 + task_struct.group_leader]
        r9 = kernel u32[r0 + task_struct.exit_code]
    report:
        u32[r6 + value] = r9
        r3 = 0
        {_send("EXIT")}
        {end()}
"""

# By tracepoint. Exits are attached first, so that no process is followed whose exit could be missed.
PROGRAMS = {"sched_process_exit": _EXIT, "sched_process_fork": _FORK, "sched_process_exec": _EXEC}
