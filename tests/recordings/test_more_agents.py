"""Each real agent's reports are read just as its records of the same calls are."""

import json
import lzma
from collections import defaultdict

import pytest

from sentinel.agents.registry import AGENTS
from sentinel.agents.witnessing import Part, canonical
from sentinel.model.calls import Outcome, Result, UnknownShape
from tests.recordings.more_agents import ARCHIVE, KEPT


@pytest.mark.parametrize("name", KEPT)
def test_every_call_that_ran_has_a_report_with_its_input_output_and_status(name):
    recording = json.loads(lzma.decompress(ARCHIVE.read_bytes()))[name]
    agent, told = AGENTS[recording["agent"]], defaultdict(dict)
    reports = filter(None, map(agent.read_report, recording["reports"]))
    reported = [call for report in reports for call in report.calls if call.ended]
    events = [event for row in recording["records"] for event in agent.read(json.dumps(row).encode(), {})]
    for each in (each for row in recording["records"] for each in agent.tell(row)):
        told[each.call][each.part] = each
    ran = [event for event in events if isinstance(event, Result) and event.outcome is Outcome.RAN]
    assert len(ran) > 30 and not any(isinstance(event, UnknownShape) for event in events)

    def agrees(result, call):
        given, output = told[result.call][Part.INPUT], told[result.call][Part.OUTPUT]
        same = (given.loose or given.texts == (canonical(call.input),)) and (
            output.loose or output.texts == (call.output,)
        )
        return same and call.id in (None, result.call) and (not call.statuses or result.statuses in ((), call.statuses))

    assert [told[result.call] for result in ran if not any(agrees(result, call) for call in reported)] == []
    # In that day of pi's, another plugin wrote after the line that holds the status.
    assert {(0,), () if name == "pi" else (7,)} <= {call.statuses for call in reported}
