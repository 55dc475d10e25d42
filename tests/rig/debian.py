"""The image for the service's tests: a minimal Debian with systemd, and Sentinel's dependencies as wheels."""

import shutil
import subprocess
import sys
import tomllib

from tests.rig.keeper import REPOSITORY
from tests.rig.layout import IMAGE

# Uids that no account of this machine has, since the kernel's sensors see through the container.
USERS = {"dev": 61000, "eve": 61001}
VENV = "/home/dev/venv"

PACKAGES = (
    "systemd,dbus,libpam-systemd,dbus-user-session,python3,python3-venv,python3-dbus,python3-gi,sudo,procps,auditd"
    ",cron,at"
)
# These would act on the machine outside.
MASKED = [
    *("systemd-modules-load.service", "systemd-sysctl.service", "systemd-binfmt.service", "systemd-pstore.service"),
    *("systemd-remount-fs.service", "systemd-journald-audit.socket", "auditd.service", "e2scrub_reap.service"),
    *("sys-fs-fuse-connections.mount", "sys-kernel-tracing.mount", "sys-kernel-debug.mount", "sys-kernel-config.mount"),
    *("proc-sys-fs-binfmt_misc.mount", "proc-sys-fs-binfmt_misc.automount", "dev-hugepages.mount"),
    *("getty-static.service", "console-getty.service", "getty@tty1.service"),
    *("apt-daily.timer", "apt-daily-upgrade.timer", "fstrim.timer", "e2scrub_all.timer"),
]
RECEIPT = IMAGE / "receipt"


def requirements():
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    return project["dependencies"] + project["optional-dependencies"]["alerts"]


def built():
    return RECEIPT.exists() and RECEIPT.read_text() == _pins()


def build():
    shutil.rmtree(IMAGE, ignore_errors=True)
    _run("debootstrap", "--variant=minbase", f"--include={PACKAGES}", "bookworm", IMAGE)
    for unit in MASKED:
        (IMAGE / "etc/systemd/system" / unit).symlink_to("/dev/null")
    with (IMAGE / "etc/systemd/journald.conf").open("a") as settings:
        settings.write("ReadKMsg=no\nAudit=\nStorage=persistent\n")
    (IMAGE / "etc/hostname").write_text("devbox\n")
    (IMAGE / "etc/hosts").write_text("127.0.0.1 localhost devbox\n")
    for name, uid in USERS.items():
        _run("chroot", IMAGE, "useradd", "--create-home", "--shell=/bin/bash", f"--uid={uid}", name)
    (IMAGE / "var/lib/systemd/linger").mkdir()
    (IMAGE / "var/lib/systemd/linger/dev").touch()
    download = [sys.executable, "-m", "pip", "download", "--python-version=3.11", "--only-binary=:all:"]
    _run(*download, "--dest", IMAGE / "wheels", *requirements())
    as_dev = ["chroot", "--userspec=dev:dev", IMAGE, "env", "-i"]
    _run(*as_dev, "/usr/bin/python3", "-m", "venv", VENV)
    _run(*as_dev, f"{VENV}/bin/pip", "install", "--no-cache-dir", "--no-index", "--find-links=/wheels", *requirements())
    RECEIPT.write_text(_pins())


def _pins():
    return "\n".join([PACKAGES, *MASKED, *requirements()]) + "\n"


def _run(*argv):
    subprocess.run(argv, check=True, stdout=subprocess.DEVNULL)
