"""The part of `access_program` that counts a flood of writes under their folder, so that they never wake the sensor.

Each process has its first `NAMED_FILES` files reported by name, in each minute, which `PERIOD` gives. The map `written`
remembers those files and the folders above them, with the number of each folder's entries that were written. After
that, a file is only counted if a folder above it has `FAN_OUT` such entries. So a tree of output is one folder,
however its files are spread, and a lone file elsewhere keeps its name.

A folder enters `written` only if no folder on its path may hold sensitive files. Those are the hidden ones, the
`_TELLING_FOLDERS`, and any whose inode is marked as spared. Eviction from `written` only makes more be reported.
"""

from sentinel.host.ebpf import marks
from sentinel.host.ebpf.assembler import lines, word_of
from sentinel.host.folding import NAMED_FILES

MAX_WRITTEN = 16_384
# Kept in the scratch record. `key` and `writer` lie side by side, and are the key of `written`.
STATE = ("key", "writer", "mount_root", "last_counted", "levels", "steps", "new_count")
CONSTANTS = {
    "NAMED_FILES": 2 * NAMED_FILES,  # more than the daemon names, since it counts some of them apart
    "FAN_OUT": 16,
    "STRIDE": 256,  # a folder is reported after 1, 2, 4 and so on of its files, and then once for so many
    "MAX_STEPS": 32,
}
_TELLING_FOLDERS = ("bin", "hooks", "etc", "cron", "secrets", "fish", "conf.d", "profile.d", "environment.d")
# What lies above one of these does not matter, so a project or a cache in a hidden folder is folded too.
_PLAIN_BELOW = ("node_modules", "site-packages", ".cache", ".npm", "worktrees", ".worktrees")


def fold() -> str:
    """Returns code for a write to the file whose dentry is r7.

    It goes on to `by_name`, to `ordinary` with a WRITES record, or to `done`.
    Meanwhile the record's body holds the keys: the file's at 16, and then those of the folders above it.
    """
    return f"""
        r0 = u64[r10 + TASK]
        r0 = kernel u64[r0 + task_struct.group_leader]
        r0 = kernel u64[r0 + task_struct.start_time]    # which, unlike a pid, is not given out again
        r1 = value PERIOD
        r1 = u64[r1]
        r0 += r1
        u64[r6 + writer] = r0
        r0 = u64[r6 + opened]
        r8 = kernel u64[r0 + file.f_path + path.mnt]
        r0 = kernel u64[r8 + vfsmount.mnt_root]
        if r0 == r7 goto by_name                       # a file that is mounted has another name there
        u64[r6 + mount_root] = r0
        r0 = u64[r6 + name_hash]
        r0 += r7
        u64[r6 + body + 16] = r0
        u64[r6 + levels] = 0
        r9 = 16

    step_up:                                            # r7 is a dentry, r8 its mount, and r9 the last key's place
        r7 = kernel u64[r7 + dentry.d_parent]
        r1 = u64[r6 + levels]
        r1 += 1
        u64[r6 + levels] = r1
    at_folder:
        r9 += 8
        if r9 > {8 * CONSTANTS["MAX_STEPS"]} goto by_name
        r0 = kernel u64[r7 + dentry.d_name + qstr.hash_len]
        r0 += r7                                        # a dentry's address alone may be used again
        r0 += r8
        r1 = r6
        r1 += r9
        u64[r1 + body] = r0
        u64[r6 + key] = r0
        {_FIND}
        if r0 == 0 goto check_folder
        r1 = u32[r0 + 4]
        if r1 != 0 goto count
        r1 = u32[r0]
        if r1 < FAN_OUT goto check_folder
        u64[r10 + NUMBER] = r0
        {_files_so_far("compare_files")}
        r0 = u64[r10 + NUMBER]
        if r1 >= NAMED_FILES goto count
    check_folder:
        r0 = kernel u64[r7 + dentry.d_inode]
        r0 = kernel u64[r0 + inode.i_ino]
        {marks.jump_if("r0", marks.SPARED, "by_name")}
        r1 = u64[r6 + mount_root]
        if r1 == r7 goto leave_mount
        r0 = kernel u64[r7 + dentry.d_name + qstr.name]
        r0 = kernel u64[r0]
        {lines(_if_named(name, "remember") for name in _PLAIN_BELOW)}
        {lines(_if_named(name, "by_name") for name in _TELLING_FOLDERS)}
        r0 &= 0xFF
        if r0 == DOT goto by_name
        goto step_up
    leave_mount:
        r8 -= mount.mnt
        r7 = kernel u64[r8 + mount.mnt_mountpoint]
        r0 = kernel u64[r8 + mount.mnt_parent]
        if r0 == r8 goto remember                       # the root
        r8 = r0
        r8 += mount.mnt
        r0 = kernel u64[r8 + vfsmount.mnt_root]
        u64[r6 + mount_root] = r0
        goto at_folder

    count:
        r1 = u64[r6 + name_hash]
        r2 = u64[r6 + writer]
        r1 += r2
        r2 = u64[r6 + last_counted]
        if r1 == r2 goto done
        u64[r6 + last_counted] = r1
        r2 = u32[r0 + 4]
        r2 += 1
        u32[r0 + 4] = r2
        r1 = r2
        r1 += -1
        r3 = STRIDE
        if r2 > STRIDE goto in_strides
        if r1 & r2 goto done
        r3 = r2
        r3 += 1
        r3 >>= 1
        goto report_folder
    in_strides:
        if r2 & STRIDE + -1 goto done
    report_folder:
        u32[r6 + body] = r3
        r1 = u64[r6 + levels]
        u32[r6 + body + 4] = r1
        u32[r6 + kind] = WRITES
        goto ordinary

    remember:                                           # the file, and the folders up to the first that is known
        u64[r6 + steps] = r9
        r0 = u64[r6 + body + 16]
        u64[r6 + key] = r0
        {_FIND}
        if r0 != 0 goto by_name                        # a file counts once
        {_store("0")}
        {_files_so_far("add_file")}
        r7 = r1
        r7 += 1
        {_store("r7")}
        r9 = 16
    next_folder:
        r9 += 8
        if r9 > {8 * CONSTANTS["MAX_STEPS"]} goto by_name
        r1 = u64[r6 + steps]
        if r9 > r1 goto by_name
        r1 = r6
        r1 += r9
        r0 = u64[r1 + body]
        u64[r6 + key] = r0
        {_FIND}
        if r0 != 0 goto one_more_entry
        {_store("1")}
        goto next_folder
    one_more_entry:
        r1 = u32[r0]
        r1 += 1
        u32[r0] = r1
        goto by_name
    """


_FIND = """
        r1 = map written
        r2 = r6
        r2 += key
        call map_lookup_elem
"""


def _files_so_far(label: str) -> str:
    """Returns code that gives r1 the count of the process's named files, which `written` has under the key 0."""
    return f"""
        u64[r6 + key] = 0
        {_FIND}
        r1 = 0
        if r0 == 0 goto {label}
        r1 = u64[r0]
    {label}:
    """


def _store(count: str) -> str:
    """Returns code that sets `key` in `written`. A value's low half counts entries, and its high half folded files."""
    return f"""
        u64[r6 + new_count] = {count}
        r1 = map written
        r2 = r6
        r2 += key
        r3 = r6
        r3 += new_count
        r4 = 0
        call map_update_elem
    """


def _if_named(name: str, label: str) -> str:
    """Returns code that jumps if r0 holds the first eight bytes of this name. What follows a name's NUL is ignored."""
    spare = 8 * max(0, 7 - len(name))
    return f"""
        r1 = r0
        r1 <<= {spare}
        r2 = wide {word_of(name, 8) << spare}
        if r1 == r2 goto {label}
    """
