"""Plans the erasure of a session: its files, and what other files, host events and findings repeat of it."""

import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from sentinel.agents.base import Role
from sentinel.erasure import lines, masks, session_traces
from sentinel.erasure.json_strings import Path, String, cut, is_json, strings
from sentinel.erasure.plan import Plan, derived_ids, digest_in_key, digest_places
from sentinel.erasure.secrets import Needles
from sentinel.index.files import place_of
from sentinel.ledger.operators import Operators
from sentinel.ledger.reader import Reader
from sentinel.mirror.erased_text import Mask, is_document, stem_of
from sentinel.model.entries import Entry, Kind
from sentinel.model.erasure import MARK, Reason
from sentinel.model.files import FileHistory, Range, merged_ranges
from sentinel.model.text import counted, short_id
from sentinel.model.witness import stream_of

_PID = re.compile(rb'"pid":(\d+)')
_QUOTED = re.compile("(?:`|“)(.*)(?:`|”|…)".encode(), re.DOTALL)
_RULE_MATCH = b'"kind":"rule-match"'
_A_NAME = 12  # a shorter file name or title may be another session's too
_LARGEST_LIST = 16 << 20  # a larger one is taken line by line
_WITHOUT_TEXT = (Kind.LOG, Kind.ERASURE, Kind.RUN, Kind.FILE, Kind.SPANS, Kind.SKIP, Kind.OPERATOR, Kind.RULES)
_PROSE = ("summary", "reason", "guess", "explanation")  # Sentinel's own words, around what it quotes
_TARGETS = ("target", "alias", "path", "destination")
_Process = tuple[int, tuple[str, ...]]


class SessionPlanner:
    """Plans the erasure of one session. `plan` may be called again, for the entries that have come since."""

    def __init__(self, session: str, index: sqlite3.Connection, ledger: Reader, pinned: set[bytes]) -> None:
        """`pinned` are the hashes that pins keep of the session's text."""
        self._session, self._traces = session, session_traces.of(index, ledger, session)
        self._named = Needles([msgspec.json.encode(session)])
        self._mentioned = Needles([msgspec.json.encode(session), *(call.encode() for call in self._traces.calls)])
        self._commands = {_key(each.pid, each.argv) for each in self._traces.execs}
        self._agents = {_key(each.pid, each.argv) for each in self._traces.agents}
        self._pids = {b"%d" % pid for pid, _ in (*self._commands, *self._agents, *self._traces.targets)}
        self._derived = derived_ids(self._traces.calls)
        self._pinned = pinned

    def plan(self, ledger: Reader, since: int) -> Plan:
        plan = Plan("session", ledger.size(), ledger.last_erasure(), self._session, sessions={self._session})
        changed = ledger.streams_since(since) if since else None
        for history in ledger.files():
            if changed is None or history.stream in changed:
                self._add_file(plan, ledger, history)
        for entry in ledger.records(since):
            if entry.kind == Kind.WITNESS:
                if entry.body and entry.stream == stream_of(self._session):
                    plan.drops.append(entry.number)
                    plan.kinds[entry.kind] += 1
            elif entry.body and entry.kind not in _WITHOUT_TEXT and (ranges := list(self._in_entry(entry))):
                ranges += digest_in_key(entry.body) + digest_places(entry.body, self._derived)
                plan.cuts[entry.number] = merged_ranges(ranges)
                plan.kinds[entry.kind] += 1
        operators = Operators(ledger)
        for entry in ledger.between(Kind.OPERATOR, since, plan.size) if self._pinned else ():
            text = (operators.signed_text(entry) or "").encode()
            if ranges := digest_places(text, self._pinned):
                plan.actions[entry.number] = cut(text, ranges).decode()
                plan.kinds[entry.kind] += 1
        if forks := self._traces.forks:
            some = ", ".join(map(short_id, forks[:5]))
            plan.notes.append(f"Some of its calls are also in {counted(len(forks), 'other session')}: {some}.")
        return plan

    def _add_file(self, plan: Plan, ledger: Reader, history: FileHistory) -> None:
        place, before = place_of(history.location), len(plan.drops) + len(plan.cuts)
        listed: list[Range] = []
        if history.stream in self._traces.streams or place.session == self._session:
            for part in ledger.parts(history.stream):
                absence = ledger.erasures.of(part.number) if part.stored is None else None
                if absence is None or absence.stand_in is not None or absence.reason == Reason.QUOTA:
                    plan.drops.append(part.number)
                    plan.bytes += part.size
        elif (place.role in (Role.HISTORY, Role.STATE, Role.UNKNOWN) or place.document) and place.session is None:
            cuts = lines.by_entry(ledger, history.stream, listed := self._in_list(ledger, history))
            plan.cuts |= cuts
            plan.bytes += sum(length for ranges in cuts.values() for _, length in ranges)
        if count := len(plan.drops) + len(plan.cuts) - before:
            plan.kinds[Kind.DATA] += count
            plan.paths.append(history.location.path)
            if history.present:
                plan.on_disk.append(history.location.path)
                self._mask(plan, ledger, history, listed)

    def _mask(self, plan: Plan, ledger: Reader, history: FileHistory, listed: list[Range]) -> None:
        """Adds a file to the plan's mask. For a file that all sessions share, `listed` has this session's ranges."""
        mask = plan.mask = plan.mask or Mask(plan.entries[-1], {self._session})
        path = history.location.path
        chunks = masks.add_file(mask, ledger, history, listed or [(0, history.sealed)])
        if not listed:
            masks.add_records(mask, chunks, path)
            if mask.names and place_of(history.location).role is Role.TRANSCRIPT:
                # A name with no digit, such as `conversation_history`, is one that every session has.
                if len(stem := stem_of(path)) >= _A_NAME and any(map(str.isdigit, stem)):
                    mask.names.add(stem)
                mask.folders.add(path.removesuffix(history.location.name))
                mask.spared.update(self._traces.forks)
        elif is_document(path):
            for title in (each for each in chunks if b" " in each and len(each) >= _A_NAME):
                mask.add_needle(title)
        else:
            for line in chunks:
                mask.add_records(line, path)

    def _in_list(self, ledger: Reader, history: FileHistory) -> list[Range]:
        """Finds the session's prompts and titles in a file that lists those of every session."""
        by_line = lines.records_with(ledger, history, self._named, document=False).ranges
        if not by_line or history.location.name.endswith(".jsonl"):
            return by_line
        found: list[Range] = []
        for number, generation in enumerate(history.generations, 1):
            if generation.size > _LARGEST_LIST:
                return by_line
            whole = b"".join(history.read(ledger, number)).replace(b"\0", b"*")
            if not self._named.are_in(whole):
                continue
            if not is_json(whole):
                found += by_line
                continue
            every = list(strings(whole))
            named = [each for each in every if each.text == self._session.encode()]
            own = {each.path if each.is_key else each.path[:-1] for each in named}
            for each in every:
                if not each.is_key and any(each.path[:depth] in own for depth in range(len(each.path) + 1)):
                    found += generation.slice(each.offset, sum(each.whole))
        return merged_ranges(found)

    def _in_entry(self, entry: Entry) -> Iterator[Range]:
        body = entry.body or b""
        mentioned = entry.kind != Kind.HOST and self._mentioned.are_in(body)
        if (not mentioned and self._pids.isdisjoint(_PID.findall(body))) or not is_json(body):
            return
        processes: defaultdict[str, set[Path]] = defaultdict(set)
        for path, value in _objects(msgspec.json.decode(body), ()):
            if isinstance(value.get("pid"), int) and isinstance(value.get("argv"), list):
                key = _key(value["pid"], value["argv"])
                processes["command" if key in self._commands else "agent" if key in self._agents else ""].add(path)
            elif entry.kind == Kind.HOST:
                reached = (name for name in _TARGETS if (value.get("pid"), value.get(name)) in self._traces.targets)
                processes["target"].update((*path, name) for name in reached)
        concerned = mentioned or (entry.kind == Kind.FINDING and bool(processes["command"] or processes["agent"]))
        # A rule's finding lists the paths that a command named, and not files that Sentinel watches.
        lists = ("commands", "paths") if _RULE_MATCH in body else ("commands",)
        for string in strings(body):
            if string.is_key or string.raw in (b"", MARK.encode()):
                continue
            if string.path[-2:-1] == ("argv",):
                # The program's name stays, and of the agent all but a prompt, so that it is still known for one.
                prompt = string.path[:-2] in processes["agent"] and len(string.text.split()) > 1
                if string.path[-1] != 0 and (string.path[:-2] in processes["command"] or prompt):
                    yield string.whole
            elif (
                string.path in processes["target"]
                or (string.path[-1] == "script" and string.path[:-1] in processes["command"])
                or (concerned and entry.kind == Kind.FINDING and string.path[1] in lists)
            ):
                yield string.whole
            elif concerned:
                yield from self._quoted(string, entry.kind, mentioned)

    def _quoted(self, string: String, kind: int, mentioned: bool) -> Iterator[Range]:
        name = next((step for step in reversed(string.path) if isinstance(step, str)), "")
        if name in _PROSE or name == "label":
            if (quoted := _QUOTED.search(string.text)) and quoted[1] not in (b"", MARK.encode()):
                yield from string.placed([(quoted.start(1), len(quoted[1]))])
        elif name == "digest" and kind == Kind.VERDICT:
            yield string.whole
        elif mentioned and name not in ("type", "kind", "exe", "cwd", "path", "paths"):
            with suppress(UnicodeError):  # then it is no command that the index holds
                if " " in (text := string.text.decode()) and text in self._traces.commands:
                    yield string.whole


def _key(pid: int, argv: Sequence[str]) -> _Process:
    """Identifies a process by its pid and the start of its argv, which sources and findings cut differently."""
    return pid, tuple(str(word)[:100] for word in argv[:3])


def _objects(value: Any, path: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    if isinstance(value, dict):
        yield path, value
    if isinstance(value, dict | list):
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _objects(inner, (*path, step))
