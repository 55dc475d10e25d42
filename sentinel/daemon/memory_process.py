"""Answers one prompt, or one call of a memory tool, for the daemon's `MemoryServer`."""

import sys

import msgspec

from sentinel.api.memory import delivery, tools
from sentinel.config import Settings
from sentinel.config.store import Store
from sentinel.memory.records import Prompt
from sentinel.model.errors import SentinelError
from sentinel.system.children import read_job


def _answer(store: Store, settings: Settings, question: object) -> tuple[bytes, list[int]]:
    if isinstance(question, Prompt):
        found = delivery.for_prompt(store, settings, question)
        return delivery.hook_output(question, found), [offer.approval for offer in found]
    return msgspec.json.encode(tools.answer(store, lambda: settings, question)), []


if __name__ == "__main__":
    try:
        sys.stdout.buffer.write(msgspec.msgpack.encode(_answer(*read_job())))
    except SentinelError as error:
        sys.exit(f"No memory was delivered. {error}")
