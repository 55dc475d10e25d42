"""For `status`: which agents report their calls, and what to do about one that does not."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from sentinel.agents import connections
from sentinel.agents.connections import CONNECTABLE, CONNECTIONS, USUAL_FOLDERS, Connected
from sentinel.model.runs import Started
from sentinel.model.text import path_of, text_of
from sentinel.model.views import FixedRemark, Remark
from sentinel.system.platform import HERE
from sentinel.witness.address import Address

if TYPE_CHECKING:
    from sentinel.agents.base import Agent


def witnesses(started: Started, *, isolated: bool) -> tuple[tuple[str, ...], list[Remark]]:
    """The agents that are connected, and notes on the others that are installed."""
    connected: dict[str, None] = {}
    notes: list[Remark] = []
    home = path_of(started.home)
    address = Address.isolated(started.owner) if isolated else Address.of_home(home)
    for base in () if started.homes else started.bases:
        if base.agent in CONNECTABLE and os.path.isdir(folder := Path(home, path_of(base.path))):
            is_usual = base.path == USUAL_FOLDERS.get(base.agent)
            if not is_usual and not _agent(base.agent).is_own_folder(str(folder)):
                continue
            found = connections.state(base.agent, folder, started.owner, Path(home))
            if found.state == "connected" and os.path.exists(address.client):
                connected[base.agent] = None
            notes += _notes(base.agent, folder, found, address, started.owner, is_usual)
    return tuple(connected), notes


def _agent(name: str) -> "Agent":
    from sentinel.agents.registry import AGENTS  # brings in the parsers

    return AGENTS[name]


def _notes(
    agent: str, folder: Path, found: Connected, address: Address, owner: int, is_usual: bool
) -> Iterator[Remark]:
    connect = "sudo sentinel connect" if address.lookup else "sentinel connect"
    hooked, who = CONNECTIONS.get(agent), f"{agent} (in {text_of(str(folder))})"
    exporter = hooked.exporter if hooked else None
    if found.state == "absent":
        kind = FixedRemark if is_usual else Remark
        yield kind(f"{who} is not connected, so its calls are not witnessed.", connect)
    elif found.state != "connected":
        fix = connect if found.fix or found.state == "unreadable" else None
        yield Remark(f"The calls of {who} are not witnessed. {found.why}", fix)
    elif not os.path.exists(address.client):
        yield Remark(f"The calls of {who} are not witnessed. {text_of(str(address.client))} is gone.", connect)
    elif exporter and found.channel == "hook":
        yield Remark(f"{who} reports by hooks, whose sender cannot be checked, so its calls are not witnessed.")
    elif exporter and not _is_trusted(address, connections.trusted_certificates(agent, folder, owner)):
        yield Remark(f"The calls of {who} are not witnessed. Its export lacks this Sentinel's certificate.", connect)
    elif exporter and _is_older(folder / exporter.server, address.certificate):
        yield Remark(f"The background server of {who} is from before `connect`, and reports nothing.", exporter.restart)
    elif (
        found.channel == "hook"
        and not HERE.has_proc
        and _agent(agent).plain_shell
        and not _agent(agent).reporting.piped
    ):
        yield Remark(
            f"{who} reports by hooks, and macOS does not say who sent a hook's input once that is closed."
            " Such reports are sealed, but they neither confirm a call nor accuse one."
        )


def _is_trusted(address: Address, certificates: str) -> bool:
    with suppress(OSError, UnicodeError):  # it is gone, or garbled
        return os.path.exists(address.key) and address.certificate.read_text() in certificates
    return False


def _is_older(path: Path, other: Path) -> bool:
    with suppress(OSError):  # there is no such server
        return path.stat().st_mtime < other.stat().st_mtime
    return False
