"""Sentinel's plugins, for the agents that run such code in their own process and have no command hooks.

Each is one file: a checksum, where to report, `sending.js`, and the agent's own part. `status` imports this module.
"""

import json
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from sentinel.system.platform import managed_folder

_HEADING = b"// Sentinel's witness. Checksum: "
MANAGED_FILE = "sentinel/index.js"  # in the machine's folder


@dataclass(frozen=True)
class Plugin:
    file: str  # in the agent's folder, or else in `apart`
    apart: tuple[str, str] | None = None  # the variable that names another folder, and that folder in the home
    managed: Path | None = None  # the machine's settings, which list their plugins under `MANAGED_KEY`


MANAGED_KEY = "plugin"
PLUGINS = {
    "pi": Plugin("extensions/sentinel.js"),
    "opencode": Plugin(
        "opencode/plugins/sentinel.js",
        ("XDG_CONFIG_HOME", ".config"),
        managed_folder("opencode", "opencode") / "opencode.json",
    ),
}


def source(agent: str, socket: str, wanted: str) -> bytes:
    """Returns a plugin that reports to `socket` while the file `wanted` exists. In both, `{uid}` is the user's id."""
    place = json.dumps({"agent": agent, "socket": socket, "wanted": wanted})
    parts = (Path(__file__).with_name(name).read_bytes() for name in ("sending.js", f"{agent}.js"))
    body = b"\n".join([f"const PLACE = {place};\n".encode(), *parts])
    return _heading(body) + b"\n" + body


def is_ours(content: bytes) -> bool:
    return content.startswith(_HEADING)


def is_whole(content: bytes) -> bool:
    """Whether the plugin matches its checksum. Whoever can edit the file can also correct the checksum."""
    heading, _, body = content.partition(b"\n")
    return heading == _heading(body)


def _heading(body: bytes) -> bytes:
    return _HEADING + sha256(body).hexdigest()[:16].encode()
