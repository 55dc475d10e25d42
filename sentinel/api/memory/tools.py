"""Carries out an MCP call of `propose` or `recall`. Neither has a way to reach the operator key."""

from collections.abc import Callable
from pathlib import Path

import msgspec

from sentinel.api.memory import delivery, submissions
from sentinel.config import Settings
from sentinel.config.store import Store
from sentinel.model.errors import SentinelError, describe
from sentinel.model.text import path_of, shorten


class _Arguments(msgspec.Struct):
    text: str | None = None  # some models send null for an argument that they leave out
    claim: str = ""
    source: str = ""
    source_date: str = ""


class _Call(msgspec.Struct):
    name: str
    cwd: str
    arguments: _Arguments | None = None


def answer(store: Store, settings: Callable[[], Settings], question: object) -> dict[str, object]:
    try:
        text, failed = _carry_out(store, settings, question), False
    except Exception as error:  # The model is told why, whatever it was.
        text, failed = describe(error), True
    return {"content": [{"type": "text", "text": text}], "isError": failed}


def _carry_out(store: Store, settings: Callable[[], Settings], question: object) -> str:
    try:
        call = msgspec.convert(question, _Call)
    except msgspec.ValidationError as error:
        raise SentinelError(f"The call cannot be read: {error}.") from None
    given, folder = call.arguments or _Arguments(), Path(path_of(call.cwd))
    if call.name == "propose":
        receipt = submissions.propose(store, settings, folder, given.claim, given.source, given.source_date)
        if receipt.reason:
            raise SentinelError(f"Refused. {receipt.reason}")
        return submissions.describe_receipt(receipt)
    if call.name == "recall":
        found = delivery.recall(store, settings(), given.text or "", folder, "mcp")
        return "\n\n".join(each.text for each in found) or delivery.NOTHING
    raise SentinelError(f"There is no tool {shorten(call.name, 40)}.")
