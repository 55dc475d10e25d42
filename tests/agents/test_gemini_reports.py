"""Long results of Gemini CLI: which parts it keeps for comparison with its report, and when it removes the rest."""

import json

import pytest

from sentinel.agents.reading import objects_in
from sentinel.agents.registry import agent_named
from tests.agents.transcripts import explain

HEADING = "Output too large. Showing first 3 and last 3 characters. For full output see: /tmp/out\n"
GAP = "\n\n... [40,076 characters omitted] ...\n\n"
CAP = "\n... [Tool output truncated to conserve memory]"
LONG = "語" * 21_800
CASES = {
    "cut within a character": (f"{HEADING}ab\ud83d{GAP}\ude00yz", ("ab", "yz")),
    "capped": (LONG + CAP.replace("y]", "y. For full output see: /tmp/out]"), (LONG, "")),
    "cut and capped": (f"{HEADING}ab{GAP}{LONG}{CAP}", ("ab", "")),
    "too short to have been capped": (f"3 passed{CAP}", (f"3 passed{CAP}",)),
    "more after the cap": (f"{LONG}{CAP}\n3 passed", (f"{LONG}{CAP}\n3 passed",)),
}


def told_of(output):
    result = [{"functionResponse": {"id": "1", "response": {"output": output}}}]
    (row,) = objects_in(json.dumps({"type": "gemini", "toolCalls": [{"id": "1", "result": result}]}).encode())
    (told,) = agent_named("gemini-cli").tell(row)
    return told


@pytest.mark.parametrize("name", CASES)
def test_what_is_compared(name):
    output, expected = CASES[name]
    assert (told_of(output).texts, told_of(output).loose) == (expected, False)


def test_a_summarised_result_accuses_nobody():
    assert told_of("[Message Normalized: Tool output exceeded size limit]\n1\n...\n9\n\nIt counted.").loose


def test_a_resume_explains_the_loss_of_saved_outputs_and_not_of_a_transcript():
    gemini, output = agent_named("gemini-cli"), "tmp/shop/tool-outputs/session-5e719d72/a.txt"
    assert "resumes" in explain(gemini, output, [{}], starting=True)
    assert explain(gemini, output, [{}]) is None
    assert explain(gemini, "tmp/shop/chats/session-2026-01-01T00-00-5e719d72.jsonl", [{}], starting=True) is None
