"""Which project a file of Claude Code's belongs to."""

from sentinel.agents.fields import Json, as_text
from sentinel.agents.projects import AgentFiles, Project, SharedLine, in_dashed_folder


def of_file(name: str, files: AgentFiles) -> Project:
    """A subagent or a tool's result goes with its session, wherever that has gone with `cd` since."""
    parts = name.split("/")
    folder = "/".join(parts[:2])
    session = parts[2].partition(".jsonl")[0] if len(parts) > 2 else ""
    own = [name] if len(parts) == 3 or parts[3:4] == ["subagents"] else []
    return in_dashed_folder(files, name, [f"{folder}/{session}.jsonl", *own], folder)


def of_line(row: Json) -> SharedLine:
    return SharedLine(as_text(row.get("sessionId")), as_text(row.get("project")))
