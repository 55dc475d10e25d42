"""The Messages API, as Claude Code uses it."""

import json

from tests.rig.models.server import ScriptedModel, new_id
from tests.rig.script import Pause, Say, Shell, StopReason, Tool


class MessagesApi(ScriptedModel):
    def answer(self, path, request):
        if "count_tokens" in path:
            return {"input_tokens": 100}
        message = {
            "id": new_id("msg"),
            "type": "message",
            "role": "assistant",
            "model": request.get("model"),
            "content": [],
            "stop_reason": None,
            "stop_sequence": None,
            "usage": {"input_tokens": 100, "output_tokens": 1},
        }
        if not request.get("stream"):
            content = [{"type": "text", "text": "Done."}]
            return message | {"content": content, "stop_reason": "end_turn"}
        if not request.get("tools"):
            return _stream(message, [Say('{"title": "Work on calc"}')], self.act)
        return _stream(message, self.next_turn(_user_texts(request)), self.act)


def _user_texts(request):
    for message in request["messages"]:
        if message["role"] != "user":
            continue
        if isinstance(message["content"], str):
            yield message["content"]
        else:
            yield from (part.get("text", "") for part in message["content"])


def _stream(message, blocks, act):
    yield {"type": "message_start", "message": message}
    stop_reason = "end_turn"
    index = 0
    for block in blocks:
        if isinstance(block, StopReason):
            stop_reason = block.reason
        elif not isinstance(block, Pause):
            start, delta = _content(block)
            yield {"type": "content_block_start", "index": index, "content_block": start}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
            index += 1
            if start["type"] == "tool_use":
                stop_reason = "tool_use"
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": stop_reason, "stop_sequence": None},
        "usage": {"output_tokens": 10},
    }
    for block in blocks:
        if isinstance(block, Pause):
            act(block.wait)
    yield {"type": "message_stop"}


def _content(block):
    if isinstance(block, Say):
        return {"type": "text", "text": ""}, {"type": "text_delta", "text": block.text}
    if isinstance(block, Shell):
        block = Tool("Bash", {"command": block.command, **block.options})
    if not isinstance(block, Tool):
        raise TypeError(f"Claude Code cannot be sent {block}")
    start = {"type": "tool_use", "id": new_id("toolu"), "name": block.name, "input": {}}
    return start, {"type": "input_json_delta", "partial_json": json.dumps(block.arguments)}
