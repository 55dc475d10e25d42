"""What Codex's records say. Its events repeat its messages, and add only the output of commands that scripts ran."""

from collections.abc import Iterator

from sentinel.agents import parts
from sentinel.agents.codex import commands
from sentinel.agents.codex.records import CALLS, OUTPUTS
from sentinel.agents.fields import Json, as_object, text_of
from sentinel.agents.parts import Part
from sentinel.model.investigation import Says


def read(row: Json) -> Iterator[Part]:
    item = as_object(row.get("payload", row))
    kind = item.get("type")
    if row.get("type") == "event_msg":
        if run := commands.execution_in(item):
            yield parts.result(run.get("call_id", run.get("id")), run.get("aggregated_output"), echo=True)
    elif row.get("type") == "compacted":
        yield from parts.said(Says.CONTEXT, item.get("message") or "The history was compacted.")
    elif kind in CALLS:
        arguments = item.get("arguments", item.get("input", item.get("action")))
        yield parts.call(item.get("call_id") or item.get("id"), item.get("name", "local_shell"), arguments)
    elif kind in OUTPUTS:
        yield parts.result(item.get("call_id"), item.get("output"))
    elif kind == "web_search_call":
        yield parts.call(item.get("id"), "web_search", item.get("action"))
    elif kind == "reasoning":
        yield from parts.said(Says.THOUGHT, text_of(item.get("summary")) + text_of(item.get("content")))
    elif kind in ("message", "agent_message"):
        yield from parts.of_message(item.get("role"), item.get("content"))
    elif row.get("type") is None:
        yield from parts.said(Says.PROMPT, row.get("text"))  # of the prompt log
