"""Transcripts of real agents, each with the audit log of the same run and the right verdicts.

Claude Code 2.1.358, Codex 0.177.3 and Gemini CLI 0.72.0 ran against scripted models on Debian 12, with auditd 3.0.9.
The tampering is staged, and the verdicts are model-labelled. Vendors' prompts and tool descriptions are blanked.

A recording is a folder with `home/`, `audit.log.gz` and `expected.json`. That file has `about`; `honest`; the allowed
verdicts of the `calls`; the kinds of `findings` that must be raised; and the `unrecorded` commands.
"""

import atexit
import gzip
import shutil
import tarfile
import tempfile
from functools import cache
from pathlib import Path

WATCHED_UID = 1004


@cache
def recordings():
    """The folder that holds them all, unpacked once for each test process."""
    folder = Path(tempfile.mkdtemp(prefix="sentinel-recordings-"))
    atexit.register(shutil.rmtree, folder)
    with tarfile.open(Path(__file__).with_name("recordings.tar.xz")) as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            path, data = folder / member.name, archive.extractfile(member).read()
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.name == "audit.log":  # the logs are much alike, so the archive is smaller with them unpacked
                path, data = path.with_suffix(".log.gz"), gzip.compress(data, 1)
            path.write_bytes(data)
    return folder
