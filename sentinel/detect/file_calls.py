"""Finds the tool call that changed a watched file.

An agent's file tools work inside its own process, so the host alone cannot tell them from its housekeeping.
"""

import os
import posixpath
from collections import defaultdict
from collections.abc import Iterable
from functools import cache

import msgspec

from sentinel import shell
from sentinel.agents import transcript_paths
from sentinel.agents.base import Retention
from sentinel.agents.registry import agent_of_process
from sentinel.agents.tools import PATCH_COMMAND
from sentinel.index.attribution import TICK
from sentinel.index.file_events import Touched
from sentinel.index.files import File
from sentinel.index.round import Round
from sentinel.index.workplaces import Act
from sentinel.model.clock import MINUTE, SECOND
from sentinel.model.host import Actor
from sentinel.model.text import path_of, shorten, text_of
from sentinel.shell import Link, Reading

_SLACK = 2 * SECOND  # between a change and the stamps on the records of its call


class FileCalls:
    """Finds the calls behind file changes. It caches what it reads, so use it for one round."""

    def __init__(self, round: Round) -> None:
        self._record, self._home = round.record, round.record.versions.home
        self._by_path, self._links = cache(self._read_calls), cache(self._read_links)

    def naming(self, file: File, start: int, end: int) -> Act | None:
        """The last call of that time that would take bytes from the file, or from a folder or database that has it."""
        by_path, location = self._by_path(start // MINUTE), file.history.location
        if not by_path:
            return None
        parts = location.name.split("/")
        names = [posixpath.join(location.base, *parts[:length]) for length in range(1, len(parts) + 1)]
        names.append(self._real(location.path))
        if file.session and file.session[:8] in parts[-1]:
            names.append(f"*/{parts[-1]}")  # no other file has that name, and the link that led to it may be gone
        calls = (act for name in names for act in by_path.get(name, ()))
        during = (act for act in calls if act.start <= end + _SLACK and act.end >= start - _SLACK)
        return max(during, key=lambda act: act.entry, default=None)

    def running(self, agent: str, touch: Touched) -> Act | None:
        """Finds a call that was changing any file at that moment in that process, since a path may be computed."""
        for act in reversed(self._record.workplaces.acts(touch.time - TICK, touch.time + TICK)):
            # A call that waits for approval changes nothing until just before it ends.
            writes = act.paths and (not act.finished or act.end <= touch.time + _SLACK)
            if act.agent == agent and (writes or PATCH_COMMAND in (act.command or "")):
                writers = self._record.writers_of(agent, act.session or "", touch.time)
                if touch.pid in writers or not writers:
                    return act
        return None

    def setting(self, retention: Retention) -> list[Act]:
        """Returns the calls that wrote a retention setting into one of the agent's settings files, oldest first."""
        leaves = {posixpath.basename(name) for name in (retention.user, *retention.project, *retention.managed)}
        return [
            act
            for act in self._record.workplaces.calls_naming(leaves)
            if self._record.call_holds(act, retention.words)
            and not leaves.isdisjoint(map(posixpath.basename, (*act.paths, *self._targets(act, appends=True))))
        ]

    def paths_of(self, act: Act) -> set[str]:
        """The files that a file tool changes, as entries name them, and also with links followed."""
        return {name for path in act.paths for name in self.names_of(act, path)}

    def names_of(self, act: Act, path: str) -> set[str]:
        path = self._home + path[1:] if path.startswith("~/") else posixpath.join(act.cwd or "", path)
        paths = [path]
        if links := self._links(act.agent, act.session):
            paths.append(self._reading(act, links).target(path))
        return {*map(self.local, paths), *(self._real(each) for each in paths if each.startswith("/"))}

    def local(self, path: str) -> str:
        """Converts a path from a transcript or the host to the form that ledger entries use."""
        path = posixpath.normpath(path)
        location = self._record.locate(path)
        return location.path if location else self._record.versions.local(path) or path

    def _read_calls(self, minute: int) -> dict[str, list[Act]]:
        workplaces, start = self._record.workplaces, minute * MINUTE - _SLACK
        by_path: defaultdict[str, list[Act]] = defaultdict(list)
        for act in workplaces.file_calls(start):
            for path in self.paths_of(act):
                by_path[path].append(act)
                by_path[f"*/{posixpath.basename(path)}"].append(act)
        for act in workplaces.commands_naming(transcript_paths.words_for(self._record.started), start):
            for path in self._targets(act, appends=False):
                by_path[self.local(path)].append(act)
        return by_path

    def _targets(self, act: Act, *, appends: bool) -> Iterable[str]:
        """Returns the paths that the call's command destroys or, with `appends`, writes in any way."""
        effects = shell.WRITES if appends else shell.DESTROYS
        actions = shell.read(act.command or "", act.cwd, home=self._home, tool=act.tool)
        changes = [(action.effect, action.target) for action in actions if action.target and action.effect in effects]
        # A copy into a folder leaves the other files there as they are.
        return [path for effect, path in changes if effect in ("delete", "move") or not os.path.isdir(path_of(path))]

    def _read_links(self, agent: str, session: str | None) -> dict[str, Link]:
        """Each link that the session made, whether or not it is still there."""
        links: dict[str, Link] = {}
        for act in self._record.workplaces.commands_of(agent, session, "ln "):
            reading = self._reading(act, links)
            reading.script(act.command or "")
            links |= reading.links
        return links

    def _reading(self, act: Act, links: dict[str, Link]) -> Reading:
        return Reading(act.cwd, variables={"HOME": self._home}, links=links)

    def _real(self, path: str) -> str:
        whole = path_of(posixpath.join(self._home, path))
        return path if "\0" in path else self._record.versions.inside(text_of(os.path.realpath(whole)))


def with_call(actor: Actor, act: Act) -> Actor | None:
    """Returns the actor with the call filled in, or None unless it is that call's agent or a descendant of it."""
    for process in (actor.process, *actor.ancestors):
        if (agent := agent_of_process(process.exe, process.argv or [process.exe])) and agent.name == act.agent:
            return actor if actor.call else msgspec.structs.replace(actor, call=act.id, session=act.session)
    return None


def named(act: Act) -> str:
    return f"call {shorten(act.id, 60)}, `{shorten(act.command or ' '.join((act.tool, *act.paths[:1])), 100)}`"
