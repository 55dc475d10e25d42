"""The secret scanner's compiled rules, which each new user would otherwise spend 4 s on."""

import os
import shutil
import sys
from pathlib import Path

from sentinel.redaction import token_scanner

IN_VENV, IN_HOME = "kingfisher-cache", ".cache/kingfisher/rule-cache"


def copy_rule_cache(owned, name):
    """Copies the cache of the tests' environment to `name` in the folder `owned`, for that folder's owner."""
    token_scanner._scanner()
    folder, owner = owned, owned.stat()
    for part in Path(name).parts:
        (folder := folder / part).mkdir(mode=0o700, exist_ok=True)
        os.chown(folder, owner.st_uid, owner.st_gid)
    for file in Path(sys.prefix, IN_VENV).glob("*.vscdb"):
        os.chown(shutil.copy(file, folder), owner.st_uid, owner.st_gid)
