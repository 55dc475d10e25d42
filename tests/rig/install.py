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
from tests.rig.layout import AGENTS, MORE_AGENTS, OLD_AGENTS, PREFIX, USER

NODE = "nodejs=24"
PACKAGES = ["@anthropic-ai/claude-code@2.1.358", "@openai/codex@0.177.3", "@google/gemini-cli@0.72.0"]
OLD_PACKAGES = ["@openai/codex@0.77.0"]  # Writes the format that `codex migrate-rollouts` migrates.
MORE_PACKAGES = {
    "opencode1": "opencode-ai@1.19.5",
    "opencode2": "@opencode/cli@2.2.5",
    "qwen": "@qwen-code/qwen-code@0.24.4",
    "pi": "@earendil-works/pi-coding-agent@1.11.0",
    "copilot": "@github/copilot@1.0.102",
}

# Written last, so that an interrupted or outdated installation is made again.
RECEIPT = AGENTS / "receipt"
PINS = "\n".join([NODE, *PACKAGES, *OLD_PACKAGES]) + "\n"


def installed():
    return _user_exists() and _agents_are_current() and all(map(_is_current, MORE_PACKAGES))


def install():
    os.umask(0o022)
    PREFIX.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(MORE_PACKAGES) + 2) as pool:
        jobs = [] if debian.built() else [pool.submit(debian.build)]
        if not _agents_are_current():
            _install_node()
            jobs.append(pool.submit(_install_agents))
        jobs += [pool.submit(_install_another, name) for name in MORE_PACKAGES if not _is_current(name)]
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


def _is_current(name):
    receipt = MORE_AGENTS / name / "receipt"
    return receipt.exists() and receipt.read_text() == MORE_PACKAGES[name]


def _install_agents():
    with tempfile.TemporaryDirectory(dir=PREFIX) as cache:
        _npm_install(PACKAGES, AGENTS, cache)
        _npm_install(OLD_PACKAGES, OLD_AGENTS, cache)
    RECEIPT.write_text(PINS)


def _install_another(name):
    shutil.rmtree(MORE_AGENTS / name, ignore_errors=True)
    with tempfile.TemporaryDirectory(dir=PREFIX) as cache:
        _npm_install([MORE_PACKAGES[name]], MORE_AGENTS / name, cache)
    (MORE_AGENTS / name / "receipt").write_text(MORE_PACKAGES[name])


def _install_node():
    if not shutil.which("micromamba"):
        sys.exit("The rig gets Node.js from conda-forge. Put micromamba on the PATH, then run this again.")
    if AGENTS.exists():
        shutil.rmtree(AGENTS)
    (AGENTS / "bin").mkdir(parents=True)
    command = ["micromamba", "create", "--yes", "--quiet", "-c", "conda-forge", "--prefix", AGENTS / "node", NODE]
    with tempfile.TemporaryDirectory(dir=PREFIX) as cache:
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
    # A package's script may start its agent, which must not find the home of whoever installs it.
    settings = os.environ.get("NPM_CONFIG_USERCONFIG", os.path.expanduser("~/.npmrc"))
    env = {"PATH": f"{AGENTS}/bin:{os.environ['PATH']}", "HOME": cache, "NPM_CONFIG_USERCONFIG": settings}
    subprocess.run(command, env=os.environ | env, check=True)


if __name__ == "__main__":
    if os.geteuid() != 0:
        sys.exit("Installing the rig needs root.")
    install()
