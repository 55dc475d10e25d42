"""Gives an agent Sentinel's memory. `sentinel connect` copies this file, and an agent runs the copy.

    python3 -I -S client.py hook SOCKET     adds what bears on a prompt, which is on standard input
    python3 -I -S client.py mcp SOCKET      serves `propose` and `recall` over MCP

Both start with every prompt or session, under any Python 3. So they only pass the question on to the daemon, and
import as little as they can: the MCP library alone takes longer to load than an agent takes to start.
`sentinel memory mcp` uses `serve` too, and answers the calls without a daemon.
"""

import _socket
import posix
import sys

TYPE_CHECKING = False  # `typing` is slow to import
if TYPE_CHECKING:
    from collections.abc import Callable

HOOK, TOOL = b"memory hook", b"memory tool"  # a question begins with one of these lines, in place of an agent's name
MOST_BYTES = 16 << 20
GREETING_SECONDS = 1  # the daemon sends a space at once, so one that hangs is told from one that is working
ANSWER_SECONDS = {HOOK: 10, TOOL: 30}
INSTRUCTIONS = (
    "Long-term memory that a person has reviewed. Call `recall` before work that earlier sessions may bear on, and"
    " `propose` for a fact worth keeping."
)
PROPOSE = (
    "Hold a fact about this project for a person's review. It cannot be recalled until they approve it.\n\n"
    "`claim` is the fact. `source` names the file, page, command or person that it comes from; recalled text is no"
    " source. `source_date` is that source's date, as YYYY-MM-DD."
)
RECALL = "Find approved memory that bears on `text`: a few words, or the task. With none, the latest entries."
SILENT = "Sentinel's daemon does not answer, so memory cannot be used now. Go on without it."
PROTOCOLS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
TEXT = {"type": "string"}
TOOLS = [
    {
        "name": "propose",
        "description": PROPOSE,
        "inputSchema": {
            "type": "object",
            "properties": {"claim": TEXT, "source": TEXT, "source_date": TEXT},
            "required": ["claim", "source", "source_date"],
        },
        "annotations": {"destructiveHint": False, "idempotentHint": True, "openWorldHint": False},
    },
    {
        "name": "recall",
        "description": RECALL,
        "inputSchema": {"type": "object", "properties": {"text": TEXT}},
        "annotations": {"readOnlyHint": True, "openWorldHint": False},
    },
]


def ask(path: str, kind: bytes, question: bytes) -> bytes:
    """Sends a question to the daemon and returns its answer. Raises OSError if the daemon is down or hangs."""
    folder, _, name = path.rpartition("/")
    daemon = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
    try:
        daemon.settimeout(GREETING_SECONDS)
        posix.chdir(folder)  # a socket's path may not be longer than about 100 bytes
        daemon.connect(name)
        daemon.sendall(kind + b"\n" + question)
        daemon.shutdown(_socket.SHUT_WR)
        daemon.recv(1)
        daemon.settimeout(ANSWER_SECONDS[kind])
        return b"".join(iter(lambda: daemon.recv(1 << 16), b""))
    finally:
        daemon.close()


def hook(path: str) -> None:
    with open(0, "rb", closefd=False) as given, open(1, "wb", closefd=False) as out:
        out.write(ask(path, HOOK, given.read(MOST_BYTES)))


def relay(path: str) -> None:
    import json

    def call(question: object) -> object:
        try:
            return json.loads(ask(path, TOOL, json.dumps(question).encode()))
        except (OSError, ValueError):
            return {"content": [{"type": "text", "text": SILENT}], "isError": True}

    serve(call)


def serve(call: "Callable[[object], object]") -> None:
    """MCP on standard input and output is JSON-RPC, with one message a line."""
    import json

    folder = posix.getcwd().encode(errors="surrogateescape").decode(errors="replace")

    def result_of(method: object, params: "dict[str, object]") -> object:
        if method == "initialize":
            wanted = params.get("protocolVersion")
            return {
                "protocolVersion": wanted if wanted in PROTOCOLS else PROTOCOLS[-1],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "sentinel", "version": "1"},
                "instructions": INSTRUCTIONS,
            }
        if method == "tools/call":
            return call({**params, "cwd": folder})
        return {"tools": TOOLS} if method == "tools/list" else {} if method == "ping" else None

    for line in filter(bytes.strip, sys.stdin.buffer):
        try:
            message = json.loads(line)
            if "id" not in message or "method" not in message:
                continue  # a notification needs no reply
            number, result = message["id"], result_of(message["method"], message.get("params") or {})
            reply = {"error": {"code": -32601, "message": "No such method."}} if result is None else {"result": result}
        except (ValueError, TypeError, AttributeError, RecursionError):
            number, reply = None, {"error": {"code": -32600, "message": "That is not a JSON-RPC request."}}
        print(json.dumps({"jsonrpc": "2.0", "id": number, **reply}), flush=True)


if __name__ == "__main__":
    try:
        {"hook": hook, "mcp": relay}[sys.argv[1]](sys.argv[2])
    finally:
        posix._exit(0)  # whatever went wrong, the agent goes on
