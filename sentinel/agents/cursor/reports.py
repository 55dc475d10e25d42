"""What Cursor's hooks report, going by https://cursor.com/docs/hooks. None of this was run.

Cursor's transcripts have no ids, times or results to compare with these reports, so the reports give no verdict.
"""

from sentinel.agents.fields import Json, as_text
from sentinel.agents.tools import shell_command
from sentinel.agents.witnessing import Reported, ReportedCall, Signal, signal_of
from sentinel.model.witness import Reporting

REPORTING = Reporting(session="conversation_id", last_event=("hook_event_name", "sessionEnd"), piped=True)
_SIGNALS = {"sessionStart": Signal.START, "stop": Signal.IDLE, "sessionEnd": Signal.END}


def read(payload: Json) -> Reported | None:
    if payload.get("hook_event_name") not in ("postToolUse", "postToolUseFailure"):
        return signal_of(payload, _SIGNALS)
    tool, given = as_text(payload.get("tool_name")) or "", payload.get("tool_input")
    output = as_text(payload.get("tool_output", payload.get("error_message")))
    command = shell_command(tool, given, ())[0]
    call = ReportedCall(as_text(payload.get("tool_use_id")), tool, given, command, True, output, optional=True)
    return Reported(Signal.CALL, (call,))
