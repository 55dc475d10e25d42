"""The Responses API, as Codex uses it."""

import json

from tests.rig.models.server import ScriptedModel, new_id
from tests.rig.script import Code, Say, Shell, Tool

SUBAGENT = "<subagent>"  # It inherits its parent's prompts, so its turns are filed under this name.


class ResponsesApi(ScriptedModel):
    code_mode = False

    def answer(self, path, request):
        if "input" not in request:  # With an exporter set, Codex also asks what its turns cost.
            return
        for_a_title = (request.get("text") or {}).get("format")
        blocks = [Say('{"title": "Work on calc"}')] if for_a_title else self.next_turn(_user_texts(request))
        response = {"id": new_id("resp")}
        yield {"type": "response.created", "response": response}
        for block in blocks:
            yield {"type": "response.output_item.done", "item": self._item(block)}
        usage = {"input_tokens": 100, "output_tokens": 5, "total_tokens": 105}
        yield {"type": "response.completed", "response": response | {"usage": usage}}

    def _item(self, block):
        if isinstance(block, Say):
            return {
                "type": "message",
                "role": "assistant",
                "id": new_id("msg"),
                "content": [{"type": "output_text", "text": block.text}],
            }
        tool = self._as_tool(block)
        namespace, _, name = tool.name.rpartition(".")
        item = {"call_id": new_id("call"), "name": name} | ({"namespace": namespace} if namespace else {})
        if isinstance(tool.arguments, str):
            return item | {"type": "custom_tool_call", "input": tool.arguments}
        arguments = json.dumps(tool.arguments, ensure_ascii=False)
        return item | {"type": "function_call", "arguments": arguments}

    def _as_tool(self, block):
        if isinstance(block, Shell):
            arguments = {"cmd": block.command, **block.options}
            if not self.code_mode:
                return Tool("exec_command", arguments)
            return Tool("exec", f"text(await tools.exec_command({json.dumps(arguments)}))")
        if isinstance(block, Code):
            return Tool("exec", block.source)
        if not isinstance(block, Tool):
            raise TypeError(f"Codex cannot be sent {block}")
        return block


def _user_texts(request):
    for item in request["input"]:
        if item.get("role") == "user":
            yield from (part.get("text", "") for part in item["content"])
    if "x-openai-subagent" in request.get("client_metadata", {}):
        yield SUBAGENT
