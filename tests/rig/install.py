"""`python -m tests.rig.install`: the pinned agents and a Debian image in a prefix, and the scratch user.

Needs root, debootstrap, and micromamba, which supplies a Node.js that is new enough for the agents.
To uninstall, delete the prefix and run `userdel sentinel-tests`.
"""

import os
import pwd
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

from tests.rig import debian
from tests.rig.layout import AGENTS, OLD_AGENTS, PREFIX, USER

NODE = "nodejs=24"
PACKAGES = ["@anthropic-ai/claude-code@2.1.358", "@openai/codex@0.177.3", "@google/gemini-cli@0.72.0"]
OLD_PACKAGES = ["@openai/codex@0.77.0"]  # Writes the format that `codex migrate-rollouts` migrates.

# Written last, so that an interrupted or outdated installation is made again.
RECEIPT = AGENTS / "receipt"
PINS = "\n".join([NODE, *PACKAGES, *OLD_PACKAGES]) + "\n"


def installed():
    return _user_exists() and _agents_are_current()


def install():
    os.umask(0o022)
    PREFIX.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor() as pool:
        jobs = [
            pool.submit(make)
            for done, make in ((_agents_are_current, _install_agents), (debian.built, debian.build))
            if not done()
        ]
    for job in jobs:
        job.result()
    if not _user_exists():
        options = ["--no-create-home", "--home-dir", "/nonexistent", "--user-group", "--shell", "/usr/sbin/nologin"]
        subprocess.run(["useradd", *options, USER], check=True)


def _agents_are_current():
    return RECEIPT.exists() and RECEIPT.read_text() == PINS


def _user_exists():
    try:
        pwd.getpwnam(USER)
    except KeyError:
        return False
    return True


def _install_agents():
    if not shutil.which("micromamba"):
        sys.exit("The rig gets Node.js from conda-forge. Put micromamba on the PATH, then run this again.")
    if AGENTS.exists():
        shutil.rmtree(AGENTS)
    (AGENTS / "bin").mkdir(parents=True)
    with tempfile.TemporaryDirectory(dir=PREFIX) as cache:
        _install_node(cache)
        _npm_install(PACKAGES, AGENTS, cache)
        _npm_install(OLD_PACKAGES, OLD_AGENTS, cache)
    RECEIPT.write_text(PINS)


def _install_node(cache):
    command = ["micromamba", "create", "--yes", "--quiet", "-c", "conda-forge", "--prefix", AGENTS / "node", NODE]
    env = {
        "MAMBA_ROOT_PREFIX": f"{cache}/mamba",
        "CONDA_PKGS_DIRS": f"{cache}/mamba/pkgs",
        "XDG_CACHE_HOME": cache,
        "MAMBA_REGISTER_ENVS": "false",
    }
    subprocess.run(command, env=os.environ | env, check=True)
    (AGENTS / "bin/node").symlink_to("../node/bin/node")


def _npm_install(packages, target, cache):
    command = [AGENTS / "node/bin/npm", "install", "--global", "--prefix", target, "--cache", f"{cache}/npm"]
    command += ["--no-audit", "--no-fund", "--no-update-notifier", *packages]
    subprocess.run(command, env=os.environ | {"PATH": f"{AGENTS}/bin:{os.environ['PATH']}"}, check=True)


if __name__ == "__main__":
    if os.geteuid() != 0:
        sys.exit("Installing the rig needs root.")
    install()
