"""The Chat Completions API, which every agent that takes a provider of one's own can speak."""

import json

from tests.rig.models.server import ScriptedModel, new_id
from tests.rig.script import Say, Shell

_SHELL_TOOLS = ("bash", "shell", "run_shell_command")
_USAGE = {"prompt_tokens": 100, "completion_tokens": 5, "total_tokens": 105}


class ChatCompletionsApi(ScriptedModel):
    summary = "<state_snapshot>Work on calc.</state_snapshot>"  # for a request with no tools, such as a compaction
    summaries = 0

    def answer(self, path, request):
        tools = {tool["function"]["name"]: tool["function"] for tool in request.get("tools") or ()}
        head = {"id": new_id("chatcmpl"), "created": 1, "model": request.get("model")}
        # A compaction may keep the tools, and ask in its last message.
        asked = " ".join(_user_texts({"messages": request["messages"][-1:]}))
        summarising = not tools or (
            len(asked) > 500 and "summary" in asked and not any(each in asked for each in self.plays)
        )
        self.summaries += summarising
        if not request.get("stream"):
            choice = {"index": 0, "message": {"role": "assistant", "content": self.summary}, "finish_reason": "stop"}
            return head | {"object": "chat.completion", "choices": [choice], "usage": _USAGE}
        shell = next((tools[name] for name in _SHELL_TOOLS if name in tools), None)
        blocks = self.next_turn(_user_texts(request)) if shell and not summarising else [Say(self.summary)]
        return _stream(head | {"object": "chat.completion.chunk"}, blocks, shell)


def _user_texts(request):
    for message in request["messages"]:
        if message["role"] == "user":
            content = message["content"]
            yield from [content] if isinstance(content, str) else (part.get("text", "") for part in content)


def _stream(head, blocks, shell):
    calls = 0
    for block in blocks:
        if isinstance(block, Say):
            delta = {"content": block.text}
        else:
            function = _function(block, shell)
            delta = {"tool_calls": [{"index": calls, "id": new_id("call"), "type": "function", "function": function}]}
            calls += 1
        yield head | {"choices": [{"index": 0, "delta": {"role": "assistant"} | delta, "finish_reason": None}]}
    last = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if calls else "stop"}
    yield head | {"choices": [last], "usage": _USAGE}
    yield "[DONE]"


def _function(block, shell):
    if not isinstance(block, Shell):
        return {"name": block.name, "arguments": json.dumps(block.arguments)}
    described = {"description": "Run it"} if "description" in shell["parameters"].get("required", ()) else {}
    return {"name": shell["name"], "arguments": json.dumps({"command": block.command} | described | block.options)}
