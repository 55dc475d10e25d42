"""Keeps only the accesses of agents' descendants, and folds those, before they are sealed.

Sources report for all of the user's processes, since they know no agent. A branch is a process that an agent started,
such as a call's shell, with all beneath it. Each branch has so many rows by name, and its other files are given as
folders. Nothing is held back from one batch for the next, so a crash loses nothing.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

import msgspec

from sentinel.agents.configuration import is_settings
from sentinel.agents.registry import agent_of_process
from sentinel.host.folding import NAMED_FILES, bulk_folder, folded, stands_out
from sentinel.host.processes import Processes, read_script
from sentinel.ledger.reader import Reader
from sentinel.model.clock import MINUTE, SECOND
from sentinel.model.entries import Draft, Kind, draft
from sentinel.model.host import Access, Exec, Exit, Fork, HostBatch, HostEvent
from sentinel.model.login_libraries import MAX_SCRIPT, Libraries
from sentinel.model.sensitive_paths import is_secret
from sentinel.model.text import path_of, text_of
from sentinel.scope.plan import Plan

# For each branch in a minute.
ALLOWED = {"ordinary": NAMED_FILES, "hidden": 1024, "read": 1024, "connect": 1024}
_FOLDERS = 6  # for each branch, action and batch
_REPEAT_TIME = 10 * SECOND
_MAX_PROCESSES = 65_536
_REPLAYED, _REPLAYED_BYTES = 2000, 32 << 20  # for the agents that began before this start
_NO_FILES = ("/dev/null", "/dev/tty", "/dev/pts/", "/dev/ptmx", "/dev/std", "/dev/fd/", "/proc/", "memfd:")
_LIMIT = "it touched more files or addresses than are recorded"
_NO_FOLDER = "the host did not give the folders of some files"
_decode_batch = msgspec.json.Decoder(HostBatch).decode


@dataclass(eq=False, slots=True)
class _Branch:
    since: int = 0
    used: defaultdict[str, int] = field(default_factory=lambda: defaultdict(int))
    seen: dict[tuple[object, ...], int] = field(default_factory=dict)
    secrets: int = 0  # how many it has read. A connection after another is no repeat


class _Process(msgspec.Struct, frozen=True, gc=False):
    """An agent's own process if `branch` is None, or else a descendant of one. No other process is remembered."""

    parent: int
    exe: str
    branch: _Branch | None
    libraries: Libraries | None = None  # those that it has loaded, if all its reads were seen. A fork shares them


class AgentsAccesses:
    def __init__(self, plan: Plan, ledger: Reader, processes: Processes, *, live: bool) -> None:
        self._home, self._ledger, self._live = text_of(plan.home), ledger, live
        self._owner = plan.owner
        self._living = processes if plan.in_use else None
        self._known: dict[int, _Process] = {}
        self._resumed = False
        self._span: tuple[str, int] = ("", 0)  # the source and the start of the last batch's

    def sift(self, drafts: list[Draft]) -> list[Draft]:
        return [kept for each in drafts for kept in (self._draft(each) if each.kind is Kind.HOST else [each])]

    def _draft(self, sealed: Draft) -> list[Draft]:
        if not self._resumed:
            self._resume()
        batch = _decode_batch(sealed.body)
        if (span := (batch.span.source, batch.span.start)) != self._span:
            self._span = span
            self._doubt_libraries()
        events = self.kept(batch.events)
        if events == batch.events:
            return [sealed]
        # A log's reader counts on its span being sealed.
        is_needed = events or not (batch.span.accesses or batch.span.source.endswith("-sensor"))
        return [draft(Kind.HOST, HostBatch(batch.span, events), sealed.stream)] if is_needed else []

    def kept(self, events: tuple[HostEvent, ...]) -> tuple[HostEvent, ...]:
        kept: list[HostEvent] = []
        many: defaultdict[tuple[_Branch, str], list[Access]] = defaultdict(list)
        for event in events:
            if not isinstance(event, Access):
                self._learn(event)
                kept.append(event)
            elif not event.pid:
                kept.append(event)  # it names nothing, and may come before its agent's start or after its exit
                self._doubt_libraries()
            elif (process := self._of(event)) and (branch := process.branch):
                access = event if event.exe else msgspec.structs.replace(event, exe=process.exe)
                if process.libraries and access.action == "read":
                    access = process.libraries.noted(access)
                if not self._matters(access):
                    continue
                if named := self._named(access, branch):
                    kept += [named] if self._is_new(named, branch) else []
                else:
                    many[branch, access.action].append(access)
        folders = [folder for accesses in many.values() for folder in _as_folders(accesses)]
        return tuple(sorted(kept + folders, key=lambda event: event.serial) if folders else kept)

    def _doubt_libraries(self) -> None:
        for process in self._known.values():
            if process.libraries:
                process.libraries.complete = False

    def _matters(self, access: Access) -> bool:
        if access.action == "read":
            return is_secret(access.target, self._home) or is_secret(access.alias or "", self._home)
        return not access.target.startswith(_NO_FILES)

    def _named(self, access: Access, branch: _Branch) -> Access | None:
        """Returns the event to seal for this access, or None if it is only to be counted under its folder."""
        if abs(access.time - branch.since) > MINUTE:
            branch.since, branch.used, branch.seen = access.time, defaultdict(int), {}
        kind: str = access.action
        if kind in ("write", "delete"):
            if access.files or (bulk_folder(access.target) and not access.alias):
                return None
            is_telling = access.alias or stands_out(access.target, self._home) or is_settings(access.target)
            kind = "hidden" if is_telling else "ordinary"
            if kind == "ordinary" and not access.target.startswith("/"):
                return _incomplete(access, _NO_FOLDER)
        if _identity(access, branch) not in branch.seen:
            if branch.used[kind] >= ALLOWED[kind]:
                return None if kind == "ordinary" else _incomplete(access, _LIMIT)
            branch.used[kind] += 1
        return access

    def _is_new(self, access: Access, branch: _Branch) -> bool:
        identity = _identity(access, branch)
        if identity in branch.seen and abs(access.time - branch.seen[identity]) < _REPEAT_TIME:
            return False
        branch.seen[identity] = access.time
        branch.secrets += access.action == "read"
        return True

    def _learn(self, event: HostEvent) -> None:
        if isinstance(event, Exit):
            self._known.pop(event.pid, None)
        elif isinstance(event, Fork):
            # Audit may tell of the exec first.
            if (child := self._known.get(event.child)) is None or child.parent != event.pid:
                process = self._of(event)
                self._remember(event.child, process and msgspec.structs.replace(process, parent=event.pid))
        elif isinstance(event, Exec):
            self._learn_exec(event)

    def _learn_exec(self, event: Exec) -> None:
        if (living := self._known.get(event.pid)) and not (living.parent or living.branch):
            del self._known[event.pid]  # it was found running, and these are the steps by which it became an agent
        process = self._of(event)
        # No other source reports the reads that show them.
        libraries = Libraries(partial(self._script_of, event)) if self._span[0] == "ebpf" else None
        if process and process.branch:  # or a program with an agent's name would go unseen
            self._remember(event.pid, _Process(event.ppid, event.exe, process.branch, libraries))
        elif agent_of_process(event.exe, event.argv):
            self._remember(event.pid, _Process(event.ppid, event.exe, None))
        else:
            self._remember(event.pid, process and _Process(event.ppid, event.exe, _Branch(), libraries))

    def _script_of(self, event: Exec) -> bytes:
        """Returns the file that the process runs, or else its arguments, which hold any inline code."""
        script = read_script([*map(path_of, event.argv)], path_of(event.cwd or ""), self._owner, MAX_SCRIPT)
        return script or " ".join(event.argv).encode(errors="replace")

    def _of(self, event: HostEvent) -> _Process | None:
        own = self._known.get(event.pid)
        # A pid with another parent has been given out again, unless it is an orphan's.
        if own and (own.parent in (0, event.ppid) or own.parent not in self._known or event.ppid == 1):
            return own
        above = self._known.get(event.ppid)
        return above and _Process(event.ppid, above.exe, above.branch)

    def _remember(self, pid: int, process: _Process | None) -> None:
        self._known.pop(pid, None)
        if process:
            self._known[pid] = process
        if len(self._known) > _MAX_PROCESSES:
            del self._known[next((pid for pid, each in self._known.items() if each.branch), pid)]

    def _resume(self) -> None:
        self._resumed, bodies, size = True, [], 0
        for entry in islice(self._ledger.of_kind(Kind.HOST, newest_first=True), _REPLAYED):
            bodies += [entry.body] if entry.body else []
            if (size := size + entry.size) > _REPLAYED_BYTES:
                break
        for event in (event for body in reversed(bodies) for event in _decode_batch(body).events):
            self._learn(event)
        if self._living:
            pids = self._living.pids()
            if self._live:  # an exit while nothing was watching left no event, and the pid may be given out again
                self._known = {pid: process for pid, process in self._known.items() if pid in pids}
            for each in self._living.described(pids - self._known.keys()):
                if agent_of_process(each.exe, each.argv):
                    self._remember(each.pid, _Process(0, each.exe, None))


def _identity(access: Access, branch: _Branch) -> tuple[object, ...]:
    """Returns the key by which repeats are dropped. Reads and connections count per process, for rules to pair them."""
    if access.action in ("read", "connect"):
        return access.action, access.target, access.port, access.pid, access.action == "connect" and branch.secrets
    return access.action, access.target


def _incomplete(access: Access, reason: str) -> Access:
    return Access(access.time, access.serial, access.pid, access.ppid, "incomplete", access.exe, reason)


def _as_folders(accesses: list[Access]) -> Iterator[Access]:
    paths = [bulk_folder(f"{each.target}/") or each.target for each in accesses]
    shown = folded(set(paths), _FOLDERS)
    members: defaultdict[str, list[Access]] = defaultdict(list)
    for access, path in zip(accesses, paths, strict=True):
        members[shown[path]].append(access)
    for target, group in members.items():
        files = len({each.target for each in group if not each.files} - {target}) + sum(each.files for each in group)
        yield msgspec.structs.replace(group[0], target=target, files=files, alias=None)
