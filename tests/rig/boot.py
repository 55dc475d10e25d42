"""The keeper of a container that boots a throwaway copy of the image, with a real systemd and no network.

Argument: an empty folder, in which it leaves the pid of that systemd.
"""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from tests.rig.keeper import keep
from tests.rig.layout import AGENTS, IMAGE
from tests.rig.waiting import wait_for

# So that nothing inside can change the machine's clock, kernel or audit settings.
WITHHELD = "-sys_time,-sys_module,-sys_rawio,-syslog,-audit_control,-audit_write"
BOOT = f"""
set -e
mount --make-rprivate /
mount -t tmpfs -o mode=755 tmpfs "$1"
cd "$1"
mkdir upper work root
mount -t overlay -o lowerdir={IMAGE},upperdir=upper,workdir=work overlay root
cd root
mount -t proc proc proc
mount --bind -o ro proc/sys proc/sys
mount -t sysfs -o ro sysfs sys
mount -t cgroup2 cgroup2 sys/fs/cgroup
mount -t tmpfs -o mode=755 tmpfs dev
if [ -d {AGENTS} ]; then mkdir -p .{AGENTS}; mount --bind -o ro {AGENTS} .{AGENTS}; fi
for name in null zero full random urandom tty; do cp -a /dev/$name dev/$name; done
mkdir dev/pts dev/shm old
mount -t devpts -o newinstance,ptmxmode=0666 devpts dev/pts
ln -s pts/ptmx dev/ptmx
pivot_root . old
cd /
umount --lazy /old
exec setpriv --bounding-set={WITHHELD} env -i container=test /lib/systemd/systemd
"""


@contextmanager
def _container(folder):
    os.umask(0o022)
    unified = next(line.split()[1] for line in Path("/proc/mounts").read_text().splitlines() if " cgroup2 " in line)
    own = next(line[3:] for line in Path("/proc/self/cgroup").read_text().splitlines() if line.startswith("0::"))
    group = Path(unified + own, f"sentinel-tests-{os.getpid()}")
    (folder / "mounts").mkdir()
    with ExitStack() as undo:
        group.mkdir()
        undo.callback(_remove_groups, group)
        unshare = subprocess.Popen(
            ["unshare", "-Cmpnuif", "--kill-child", "sh", "-c", BOOT, "boot", folder / "mounts"],
            stdin=subprocess.DEVNULL,
            stdout=sys.stderr,
            preexec_fn=lambda: (group / "cgroup.procs").write_text("0"),
        )
        undo.callback(unshare.wait)
        (init,) = wait_for(psutil.Process(unshare.pid).children, "the container to start")
        undo.callback(os.kill, init.pid, signal.SIGKILL)
        wait_for(lambda: init.name() == "systemd", "systemd to start")
        (folder / "pid").write_text(str(init.pid))
        yield


def _remove_groups(group):
    wait_for(lambda: "populated 0" in (group / "cgroup.events").read_text(), "the container to empty")
    for folder, _, _ in os.walk(group, topdown=False):
        os.rmdir(folder)


if __name__ == "__main__":
    keep(_container(Path(sys.argv[1])))
