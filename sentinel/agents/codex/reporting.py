"""What is kept of Codex's log export, which also carries prompts, the account's address and every streamed event."""

from sentinel.model.witness import Reporting

_CALL = ("event.timestamp", "call_id", "tool_name", "tool_namespace")

REPORTING = Reporting(
    piped=True,
    piped_tools=frozenset({"exec_command"}),
    exported_session="conversation.id",
    exported={
        "codex.conversation_starts": ("event.timestamp", "app.version"),
        "codex.user_prompt": ("event.timestamp",),
        "codex.tool_decision": (*_CALL, "decision", "source"),
        "codex.tool_result": (
            *_CALL,
            *("tool_result_seq", "arguments", "output", "output_truncated", "success", "duration_ms", "mcp_server"),
        ),
    },
)
