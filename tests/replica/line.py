"""The network between a host and the tests' SeaweedFS. It can be cut or stalled, and it notes each request."""

import re
import socket
import threading
from contextlib import suppress
from urllib.parse import unquote

_REQUEST = re.compile(rb"(GET|PUT|HEAD|POST|DELETE) (\S+) HTTP/1\.1\r\n")


class Line:
    def __init__(self, port):
        self._port = port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.endpoint = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.requests = []
        self.down = False
        self.stall_after = None  # a connection that has sent this many bytes gets no further
        self.stalled = threading.Event()
        self.unanswered = None  # a request with this in it reaches the server, and its answer is lost
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._relay, args=(self._listener.accept()[0],), daemon=True).start()

    def _relay(self, near):
        with near, socket.create_connection(("127.0.0.1", self._port)) as far, suppress(OSError):
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            mute, sent = threading.Event(), 0
            threading.Thread(target=self._answer, args=(far, near, mute), daemon=True).start()
            while (data := near.recv(1 << 16)) and not self.down:
                if request := _REQUEST.match(data):
                    self.requests.append(f"{request[1].decode()} {unquote(request[2].decode())}")
                    if self.unanswered and re.search(self.unanswered, self.requests[-1]):
                        mute.set()
                sent += len(data)
                if self.stall_after is not None and sent > self.stall_after:
                    self.stalled.set()
                    while near.recv(1 << 16):
                        pass
                    break
                far.sendall(data)
            for end in (near, far):
                end.shutdown(socket.SHUT_RDWR)

    @staticmethod
    def _answer(far, near, mute):
        with suppress(OSError):
            while (data := far.recv(1 << 16)) and not (mute.is_set() and data.startswith(b"HTTP/1.1 2")):
                near.sendall(data)
            near.shutdown(socket.SHUT_RDWR)
