"""The generateContent API, as Gemini CLI uses it."""

import json

from tests.rig.models.server import ScriptedModel
from tests.rig.script import Say, Shell, Tool

# After 30 turns Gemini CLI asks whether the model is stuck, and retries until told.
NOT_LOOPING = {"unproductive_state_analysis": "", "unproductive_state_confidence": 0}


class GenerateContentApi(ScriptedModel):
    def answer(self, path, request):
        if "countTokens" in path:
            return {"totalTokens": 100}
        if "unproductive_state" in json.dumps(request.get("generationConfig")):
            return _response([Say(json.dumps(NOT_LOOPING))])
        if "stream" not in path:  # Summaries and other side requests.
            return _response([Say("Work on calc")])
        return iter([_response(self.next_turn(_user_texts(request)))])


def _user_texts(request):
    for content in request["contents"]:
        if content["role"] == "user":
            yield from (part.get("text", "") for part in content["parts"])


def _response(blocks):
    content = {"role": "model", "parts": [_part(block) for block in blocks]}
    return {
        "candidates": [{"content": content, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 100, "candidatesTokenCount": 5, "totalTokenCount": 105},
    }


def _part(block):
    if isinstance(block, Say):
        return {"text": block.text}
    if isinstance(block, Shell):
        block = Tool("run_shell_command", {"command": block.command, **block.options})
    if not isinstance(block, Tool):
        raise TypeError(f"Gemini CLI cannot be sent {block}")
    return {"functionCall": {"name": block.name, "args": block.arguments}}
