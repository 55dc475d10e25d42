"""pi. A session is a tree in one file, so rewinds and compactions only append."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from sentinel.agents import parts, unknown
from sentinel.agents.base import Agent, Loss, Moving, Place, Role
from sentinel.agents.contents import Contents, call_of
from sentinel.agents.evidence import rows
from sentinel.agents.fields import (
    Json,
    as_object,
    as_objects,
    as_statuses,
    as_text,
    as_time,
    basename,
    derived_id,
    is_program,
    names_a_call,
    text_of,
)
from sentinel.agents.loading import INSTRUCTION_FILE, Instructions
from sentinel.agents.plugins import reports
from sentinel.agents.projects import AgentFiles, Project, dashed_inside, in_dashed_folder
from sentinel.agents.witnessing import Part, Reported, Told, canonical
from sentinel.model.calls import Call, Event, Link, Outcome, Prompt, Result, Says, SessionNamed
from sentinel.model.clock import MILLISECOND, parse_time

_SESSION_FILE = re.compile(r"\d{4}-\d\d-\d\dT[\d-]+Z_[^/]+\.jsonl")
_EXIT = re.compile(r"Command exited with code (\d+)\s*$")
# The roles of messages, and the types of other records, that hold no call.
_WITHOUT_CALLS = frozenset(
    "user system custom hookMessage branchSummary compactionSummary compaction branch_summary custom_message".split()
)
_SHELLS = ("bash",)
_MIGRATED_FIELDS = ("version", "id", "parentId", "firstKeptEntryIndex", "firstKeptEntryId")


class Pi(Agent):
    name = "pi"
    title = "pi"
    folder = ".pi/agent"
    variable = "PI_CODING_AGENT_DIR"
    moving = Moving("sessionDir", "settings.json", ".pi/settings.json", ("--session-dir",))
    watched = ("sessions",)
    program = "pi"
    reconciled = True
    witnessed = True
    reports_deletions = True
    alters_commands = True
    unrecorded_flags = ("--no-session",)
    reporting = reports.REPORTING
    instructions = Instructions(in_folder=(INSTRUCTION_FILE, "skills"))

    def session_folders(self, environ: Mapping[str, str]) -> list[str]:
        return [folder] if (folder := environ.get("PI_CODING_AGENT_SESSION_DIR")) else []

    def reaches(self, name: str) -> bool:
        """A folder set by `sessionDir` holds its session files at the top level."""
        return bool(_SESSION_FILE.fullmatch(name))

    def place(self, name: str) -> Place | None:
        if not (name.startswith("sessions/") or self.reaches(name)):
            return None
        if not name.endswith(".jsonl"):
            return unknown.place(name, unknown.session_in(*name.split("/")[2:]))
        stem = basename(name).removesuffix(".jsonl")
        return Place(Role.TRANSCRIPT, stem.partition("_")[2] or stem)

    def interpret(self, row: Json, out: Contents) -> None:
        time, identity, memory = parse_time(row.get("timestamp")), as_text(row.get("id")), out.memory
        if row.get("type") == "session":
            memory["cwd"] = as_text(row.get("cwd"))
            if time and (row.get("parentSession") or row.get("branchedFrom")):
                memory["forked"] = time
            if identity:
                out.add(SessionNamed(identity))
            return
        copied = time is not None and time < memory.get("forked", 0)
        if identity:
            # A fork leaves out some of the records between those that it copies.
            out.add(Link(identity, None if copied else as_text(row.get("parentId"))))
        message = as_object(row.get("message"))
        role, content = message.get("role"), message.get("content")
        telling = {"cwd": memory.get("cwd"), "copied": copied, "record": identity}
        if role == "assistant":
            out.reply(content, None if copied else time)
            for position, block in enumerate(parts.blocks_of(content)):
                if block.get("type") == "toolCall":
                    asked = block.get("id"), block.get("name"), block.get("arguments")
                    out.call(*asked, _SHELLS, time=time, position=position, **telling)
                    continue
                out.message(role, block)
                if names_a_call(block.get("type")):
                    out.unread()
        elif role == "toolResult" and (call := as_text(message.get("toolCallId"))):
            out.output(call, content)
            out.add(
                _result(call, message, time), *(_nested(message, time, telling) if "nestedCalls" in message else ())
            )
        elif role == "bashExecution" and (command := as_text(message.get("command"))):
            call = derived_id(time, command)  # the record's own id is absent before a migration, and new after it
            out.add(Call(call, "!", command, time, memory.get("cwd"), copied, typed=True))
            out.add(Result(call, Outcome.RAN, time, as_statuses(message.get("exitCode"))))
            out.output(None, message.get("output"))
        else:
            out.message(role, content if message else row.get("content"))
            out.say(Says.CONTEXT, row.get("summary"))
            if role == "user" and time and not copied:
                out.add(Prompt(time))
            elif names_a_call(row.get("type")):
                out.unread()
            elif str(role if row.get("type") == "message" else row.get("type")) not in _WITHOUT_CALLS:
                out.unknown(row)

    def read_report(self, payload: Json) -> Reported | None:
        return reports.read(
            payload, _SHELLS, lambda call: _statuses(call.get("tool"), call.get("failed"), call.get("output"))
        )

    def tell(self, record: Json) -> Iterable[Told]:
        return _tell(as_object(record.get("message")))

    def describe(self, record: Mapping[str, Any]) -> tuple[str | None, str]:
        identity, kind = super().describe(record)
        role = as_text(as_object(record.get("message")).get("role"))
        return identity, f"{role} {kind}" if role else kind

    def project_of(self, name: str, files: AgentFiles) -> Project:
        return in_dashed_folder(files, name, [name], "/".join(name.split("/")[:2]), dashed_inside)

    def is_process(self, exe: str, argv: Sequence[str]) -> bool:
        return is_program(exe, argv, "pi", ("/pi-coding-agent/dist/cli.js", "/pi-coding-agent/dist/bundle/cli.js"))

    def explain(self, loss: Loss) -> str | None:
        if loss.how == "deleted":
            if loss.watched.deleting and loss.watched.idle:
                return "a deletion that pi reported"
            return "a deletion by pi's own process" if loss.by_agent else None
        if loss.by_agent and not any(rows(loss.before())):
            return "pi starting afresh in a file that held no valid record"
        return "pi's migration to a newer format, which kept every record" if _is_migration(loss) else None


def _nested(message: Json, end: int | None, telling: Json) -> Iterator[Event]:
    """The calls that a script made. They have no times or results of their own, and no input if that was large."""
    start = end and end - (as_time(message.get("durationMs"), MILLISECOND) or 0)
    for position, each in enumerate(as_objects(as_object(message.get("nestedCalls")).get("calls"))):
        asked = each.get("id"), each.get("name"), each.get("arguments")
        if all(asked) and (call := call_of(*asked, _SHELLS, telling | {"time": start, "position": position})):
            yield from (call, Result(call.id, Outcome.UNKNOWN, end))


def _result(call: str, message: Json, time: int | None) -> Result:
    tool, failed, content = message.get("toolName"), message.get("isError"), message.get("content")
    ran = not failed or (tool == "bash" and _EXIT.search(text_of(content)[-100:]))
    return Result(call, Outcome.RAN if ran else Outcome.UNKNOWN, time, _statuses(tool, failed, content))


def _statuses(tool: object, failed: object, content: object) -> tuple[int, ...]:
    code = _EXIT.search(text_of(content)[-100:])
    return () if tool != "bash" else as_statuses(code and code[1]) if failed else (0,)


def _tell(message: Json) -> Iterator[Told]:
    if message.get("role") == "toolResult":
        yield Told(str(message.get("toolCallId")), Part.OUTPUT, (text_of(message.get("content")),))
    for block in as_objects(message.get("content")):
        if block.get("type") == "toolCall":
            loose = block.get("name") not in (
                "bash",
                "read",
                "write",
            )  # a tool may mend its input, once that is recorded
            yield Told(str(block.get("id")), Part.INPUT, (canonical(block.get("arguments")),), loose)


def _is_migration(loss: Loss) -> bool:
    """Format 2 chains each record to the one before it, and format 3 renames one role. Nothing else may differ."""
    old_version, new_version = (next(rows(each()), {}).get("version", 1) for each in (loss.before, loss.after))
    if not (isinstance(old_version, int) and isinstance(new_version, int) and old_version < new_version):
        return False
    after, parent = rows(loss.after()), None
    for old in filter(None, rows(loss.before())):
        new = next(after, {})
        if _content(old) != _content(new) or old.get("id", new.get("id")) != new.get("id"):
            return False
        if old.get("type") != "session":
            if new.get("parentId") != old.get("parentId", parent):
                return False
            parent = new.get("id")
    return True


def _content(row: Json) -> Json:
    content = {key: value for key, value in row.items() if key not in _MIGRATED_FIELDS}
    if as_object(content.get("message")).get("role") == "hookMessage":
        content["message"] = {**content["message"], "role": "custom"}
    return content
