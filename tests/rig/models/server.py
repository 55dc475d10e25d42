"""The HTTP server and turn-keeping that the APIs share."""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from tests.rig.script import Say


class ScriptedModel(ThreadingTCPServer):
    """Answers each request with the next turn scripted for its latest prompt."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.plays = {}
        self.requests = []  # their bodies
        self.failures = []  # Raised by a script in a server thread, and kept for the test's thread.
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def answer(self, path, request):
        """A JSON body, or an iterator of server-sent events."""
        raise NotImplementedError

    def next_turn(self, user_texts):
        conversation = "\n".join(user_texts)
        prompts = [prompt for prompt in self.plays if prompt in conversation]
        turns = self.plays[max(prompts, key=conversation.rfind)] if prompts else []
        turn = turns.pop(0) if turns else Say("Done.")
        if callable(turn):
            turn = self.act(turn) or Say("Done.")
        return turn if isinstance(turn, list) else [turn]

    def act(self, action):
        try:
            return action()
        except Exception as failure:
            self.failures.append(failure)
            return None


def new_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:24]}"


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.send_error(404)

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.requests.append(body.decode(errors="replace"))
        answer = self.server.answer(self.path, json.loads(body or "{}"))
        self.send_response(200)
        self.send_header("request-id", new_id("req"))
        if isinstance(answer, dict):
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())
            return
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for event in answer:
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode())
