"""The folders of sessions that an agent's settings or options name, and those that are watched only if they exist."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from glob import glob

from sentinel.agents.base import Agent
from sentinel.agents.fields import as_object, as_text, option_values, try_object
from sentinel.config.paths import in_home
from sentinel.model.text import plain_json
from sentinel.system.safe_files import read_owned

_MAX_SETTINGS = 1 << 20
_LATEST = 24


def present(candidates: Iterable[tuple[Agent, str]]) -> Iterator[tuple[Agent, str]]:
    """Yields the candidates whose absolute folder holds a watched name. An absent parent is checked only once."""

    @cache
    def exists(path: str) -> bool:
        above = path.rpartition("/")[0]
        return (not above or exists(above)) and os.path.exists(path)

    for agent, folder in candidates:
        if exists(folder) and any(exists(f"{folder}/{top}") for top in agent.watched):
            yield agent, folder


def nearest_folders(paths: Iterable[str]) -> set[str]:
    """For each absolute path, the lowest folder above it that exists."""

    @cache
    def nearest(path: str) -> str:
        found = nearest(above) if (above := path.rpartition("/")[0]) else ""
        return path if found == above and os.path.isdir(path) else found

    return {nearest(path.rpartition("/")[0]) or "/" for path in paths}


def set_for(
    agent: Agent, home: str, owner: int, environ: Mapping[str, str], cwd: str | None, argv: Sequence[str] = ()
) -> Iterator[str]:
    """Yields each session folder that the agent's settings or flags name. A relative path needs a `cwd`."""
    if not (moving := agent.moving):
        return
    own = next(iter(agent.moved_folders(environ)[-1:]), f"~/{agent.folder}")
    files = [os.path.join(in_home(own, home), moving.user), *([os.path.join(cwd, moving.project)] if cwd else [])]
    values = list(option_values(argv, moving.flags))
    for content in filter(None, (read_owned(file, owner, _MAX_SETTINGS) for file in files)):
        value: object = try_object(plain_json(content))
        for key in moving.key.split("."):
            value = as_object(value).get(key)
        values.append(as_text(value) or "")
    for path in values:
        if path.startswith(("/", "~")) or (path and cwd):
            folder = os.path.normpath(in_home(path, home) if path[0] == "~" else os.path.join(cwd or "/", path))
            if is_owned(folder, owner):
                yield folder


def is_owned(folder: str, owner: int) -> bool:
    try:
        return folder.startswith("/") and folder != "/" and os.stat(folder).st_uid == owner
    except (OSError, ValueError):
        return False


def latest(folder: str, crowded: str, watched: Sequence[str]) -> tuple[str, ...]:
    """Returns the watched names, with the one that holds `crowded` replaced by its newest matches."""
    above, _, below = crowded.rpartition("*")
    times = {}
    for name in glob(f"{above}*", root_dir=folder):
        with suppress(OSError):  # it has just gone
            times[name + below] = os.stat(f"{folder}/{name}").st_mtime
    chosen = sorted(sorted(times, key=times.__getitem__)[-_LATEST:])
    top = next(top for top in watched if crowded.startswith(f"{top}/"))
    # A name in it that never exists has that folder watched flat, for new ones.
    return (*(each for each in watched if each != top), f"{top}/*", *chosen)
