"""Small vaults on disk, and the real program run on them with a scratch HOME."""

import os
import subprocess

from sentinel.config.memory import MemorySettings
from sentinel.memory.check import check_folder
from tests.program import PROGRAM

HEALTHY = {
    "MEMORY.md": "# Memory\n\n- 2026-08-21: The kiln needs nine hours to cool.\n",
    "01_Daily/2026-08-21.md": "Read [[Glazes]].\n",
    "Notes/Glazes.md": "# Glazes\n\n## Celadon\n\n### Firing: slow\n\nGreen. ^green\n\n## Tenmoku\n",
}


def write(root, files):
    """None deletes a file."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            path.unlink(missing_ok=True)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def checked(root, files, **settings):
    return check_folder(write(root, files), MemorySettings(**settings))


def lines(problems):
    return [f"{each.file}:{each.line or ''}: {each.message}" for each in problems]


def run(home, folder, *command, **variables):
    env = {"HOME": str(home), "PATH": f"{PROGRAM.parent}{os.pathsep}/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8"}
    env |= {"GIT_CONFIG_NOSYSTEM": "1", "GIT_CEILING_DIRECTORIES": str(home.parent), **variables}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert "Traceback" not in done.stderr and "Sentinel failed" not in done.stderr, done.stderr
    return done
