"""Lets an agent in the jail use a hook that runs outside it, where Sentinel and its store are."""

import threading
from socketserver import StreamRequestHandler, ThreadingTCPServer

_CLIENT = (
    "import socket, sys; s = socket.create_connection(('127.0.0.1', {port})); s.sendall(sys.stdin.buffer.read());"
    " s.shutdown(1); sys.stdout.buffer.write(s.makefile('rb').read())"
)


class Relay(ThreadingTCPServer):
    """`respond` is given what the agent sent its hook, and returns what the hook prints."""

    daemon_threads = True

    @classmethod
    def inside(cls, machine):
        return machine.serve(cls)

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond = lambda _: ""
        self.command = f'python3 -IS -c "{_CLIENT.format(port=self.server_address[1])}"'
        self.hook = {"type": "command", "command": self.command}
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(StreamRequestHandler):
    def handle(self):
        self.wfile.write(self.server.respond(self.rfile.read().decode()).encode())
