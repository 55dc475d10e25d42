"""Answers one prompt, or one call of a memory tool, for the daemon's `MemoryDesk`."""

import sys
from pathlib import Path

import msgspec

from sentinel.api.memory import delivery
from sentinel.config import Settings
from sentinel.config.store import Store
from sentinel.daemon.children import read_job
from sentinel.memory.records import Prompt
from sentinel.model.errors import SentinelError, describe
from sentinel.model.text import path_of, shorten


class _Arguments(msgspec.Struct):
    text: str = ""
    claim: str = ""
    source: str = ""
    source_date: str = ""


class _Call(msgspec.Struct):
    name: str
    cwd: str
    arguments: _Arguments | None = None


def _call(store: Store, settings: Settings, question: object) -> str:
    try:
        call = msgspec.convert(question, _Call)
    except msgspec.ValidationError as error:
        raise SentinelError(f"The call cannot be read: {error}.") from None
    given, folder = call.arguments or _Arguments(), Path(path_of(call.cwd))
    if call.name == "propose":
        return delivery.propose_tool(store, settings, folder, given.claim, given.source, given.source_date)
    if call.name == "recall":
        return delivery.recall_tool(store, settings, folder, given.text)
    raise SentinelError(f"There is no tool {shorten(call.name, 40)}.")


def _answer(store: Store, settings: Settings, question: object) -> tuple[bytes, list[int]]:
    if isinstance(question, Prompt):
        found = delivery.for_prompt(store, settings, question)
        return delivery.hook_output(question, found), [offer.approval for offer in found]
    try:
        text, failed = _call(store, settings, question), False
    except Exception as error:  # The model is told why, whatever it was.
        text, failed = describe(error), True
    return msgspec.json.encode({"content": [{"type": "text", "text": text}], "isError": failed}), []


if __name__ == "__main__":
    try:
        sys.stdout.buffer.write(msgspec.msgpack.encode(_answer(*read_job())))
    except SentinelError as error:
        sys.exit(f"No memory was delivered. {error}")
