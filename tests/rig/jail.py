"""The keeper of a machine with only loopback, a read-only /usr, the agents, Sentinel and the scratch home.

The pid namespace is shared on purpose, so that pids agree with the audit log and with what the daemon sees.
"""

import ctypes
import os
import pwd
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.rig.keeper import REPOSITORY, keep
from tests.rig.layout import AGENTS, HOME, JAIL_ROOT, MORE_AGENTS, USER
from tests.rig.waiting import wait_for

CLONE_NEWNS = 0x00020000
CLONE_NEWUTS = 0x04000000
CLONE_NEWIPC = 0x08000000
CLONE_NEWNET = 0x40000000

HOSTNAME = "devbox"
DEVICES = ["null", "zero", "full", "random", "urandom", "tty"]
BORROWED_FROM_ETC = ["alternatives", "ld.so.cache", "os-release", "debian_version"]


def join_network(keeper):
    """Moves the calling thread, and no other, into the jail's network."""
    with open(f"/proc/{keeper}/ns/net") as namespace:
        _libc("setns", namespace.fileno(), CLONE_NEWNET)


@contextmanager
def _jail():
    account = pwd.getpwnam(USER)
    _libc("unshare", CLONE_NEWNS | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWNET)
    os.umask(0o022)
    socket.sethostname(HOSTNAME)
    _run("ip", "link", "set", "lo", "up")
    _run("mount", "--make-rprivate", "/")

    _mount("tmpfs", JAIL_ROOT, "mode=755")
    os.chdir(JAIL_ROOT)
    _build_system()
    _build_dev()
    _build_etc(account)
    _bind(AGENTS, "ro")
    _bind(MORE_AGENTS, "ro")
    for folder in sorted({REPOSITORY / "sentinel", REPOSITORY / "rules", Path(sys.prefix), Path(sys.base_prefix)}):
        if folder != Path("/usr"):
            _bind(folder, "ro")
    _bind(HOME, "rw")

    Path("old").mkdir()
    _run("pivot_root", ".", "old")
    os.chdir("/")
    _run("umount", "--lazy", "/old")
    try:
        yield
    finally:
        wait_for(lambda: not _kill_inmates(account.pw_uid), "the jail to empty")


def _kill_inmates(uid):
    """Kills, by pid, what was started in this jail and is still there. Returns how many."""
    ours = os.readlink("/proc/self/ns/mnt")
    killed = 0
    for process in psutil.process_iter():
        with suppress(psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError):  # It ended by itself.
            if process.uids().real == uid and os.readlink(f"/proc/{process.pid}/ns/mnt") == ours:
                process.kill()
                killed += 1
    return killed


def _build_system():
    _bind(Path("/usr"), "ro")
    _mount("tmpfs", Path("usr/local"), "mode=755")
    for name in ("bin", "sbin", "lib", "lib64"):
        Path(name).symlink_to(f"usr/{name}")
    _mount("proc", Path("proc"), "hidepid=2")
    _mount("sysfs", Path("sys"), "ro")
    _mount("tmpfs", Path("tmp"), "mode=1777")


def _build_dev():
    _mount("tmpfs", Path("dev/shm"), "mode=1777")
    _mount("devpts", Path("dev/pts"), "newinstance,ptmxmode=0666")
    for name in DEVICES:
        Path("dev", name).touch()
        _run("mount", "--bind", f"/dev/{name}", f"dev/{name}")
    Path("dev/ptmx").symlink_to("pts/ptmx")
    Path("dev/fd").symlink_to("/proc/self/fd")
    for number, name in enumerate(["stdin", "stdout", "stderr"]):
        Path("dev", name).symlink_to(f"/proc/self/fd/{number}")


def _build_etc(account):
    uid, gid = account.pw_uid, account.pw_gid
    files = {
        "passwd": f"root:x:0:0::/:/bin/sh\n{USER}:x:{uid}:{gid}::{HOME}:/bin/bash\n",
        "group": f"root:x:0:\n{USER}:x:{gid}:\n",
        "hostname": f"{HOSTNAME}\n",
        "hosts": f"127.0.0.1 localhost {HOSTNAME}\n",
        "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
    }
    Path("etc").mkdir()
    for name, text in files.items():
        Path("etc", name).write_text(text)
    for name in BORROWED_FROM_ETC:
        source = Path("/etc", name)
        if source.is_dir():
            shutil.copytree(source, Path("etc", name), symlinks=True)
        elif source.exists():
            shutil.copy(source, "etc")


def _mount(kind, target, options):
    target.mkdir(parents=True, exist_ok=True)
    _run("mount", "-t", kind, "-o", options, kind, target)


def _bind(source, options):
    target = source.relative_to("/")
    target.mkdir(parents=True, exist_ok=True)
    _run("mount", "--bind", "-o", options, source, target)


def _run(*argv):
    subprocess.run(argv, check=True)


def _libc(name, *arguments):
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments):
        raise OSError(ctypes.get_errno(), f"{name} failed")


if __name__ == "__main__":
    keep(_jail())
