"""Names and paths shared by the rest of the rig. Each path is the same inside the jail and outside it."""

from pathlib import Path

USER = "sentinel-tests"

PREFIX = Path("/var/lib/sentinel-tests")
AGENTS = PREFIX / "agents"
OLD_AGENTS = AGENTS / "old"
MORE_AGENTS = PREFIX / "more-agents"  # a prefix for each, since two of them share a command's name
IMAGE = PREFIX / "debian"

# Emptied when a run starts, so the last run's files are there to look at.
HOME = PREFIX / "home"
PROJECT = HOME / "proj"
JAIL_ROOT = PREFIX / "root"

# The scratch uid, its home and the kernel's audit system are machine-wide, so one run has them at a time.
LOCK = PREFIX / "lock"

SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
USER_PATH = f"{AGENTS}/bin:/usr/bin:/bin"
