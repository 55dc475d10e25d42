"""An agent that is written from docs/adding-an-agent.md, with one reading or with a method for each use."""

import json
import re
from pathlib import Path

import pytest

from sentinel.agents import parts
from sentinel.agents.base import Agent
from sentinel.agents.fields import as_statuses, as_text
from sentinel.agents.reading import Reader
from sentinel.model.calls import Call, Outcome, Result, Says
from sentinel.model.clock import parse_time
from tests.agents.transcripts import jsonl, outcomes

ROWS = [
    {"type": "message", "role": "user", "content": "Build it"},
    {"type": "call", "id": "c", "tool": "bash", "input": {"command": "make"}},
    {"type": "result", "id": "c", "exit": 2, "output": "no rule"},
]


def from_the_page():
    page = Path(__file__).parents[2].joinpath("docs/adding-an-agent.md").read_text()
    names = {each.__name__: each for each in (parse_time, as_text, as_statuses, Result, Outcome)}
    exec(re.search(r"def interpret.*?(?=```)", page, re.DOTALL)[0], names)
    return type("Example", (Agent,), {"interpret": names["interpret"]})


class WithItsOwnEvents(Agent):
    def read(self, record, memory):
        row = json.loads(record)
        if row["type"] == "call":
            yield Call(row["id"], row["tool"], row["input"]["command"])
        elif row["type"] == "result":
            yield Result(row["id"], Outcome.RAN, statuses=(row["exit"],))


class WithItsOwnWords(WithItsOwnEvents):
    def converse(self, record, memory):
        return (
            [parts.result(record["id"], record["output"])] if "output" in record else super().converse(record, memory)
        )


@pytest.mark.parametrize(("kind", "count"), [(from_the_page(), 3), (WithItsOwnEvents, 2), (WithItsOwnWords, 3)])
def test_its_calls_are_listed_and_its_conversation_is_shown(kind, count):
    assert outcomes(kind(), ROWS) == [("make", Outcome.RAN, (2,))]
    reader = Reader(kind())
    shown = [(part.says, part.text) for line in jsonl(ROWS).splitlines() for part in reader.spoken(line).parts]
    assert shown == [(Says.PROMPT, "Build it"), (Says.CALL, "make"), (Says.RESULT, "no rule")][:count]
