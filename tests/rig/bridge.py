"""Starts a program for each connection to a loopback port, with the connection as its standard input and output."""

import socket
import subprocess
import threading
from contextlib import suppress


class Bridge:
    def __init__(self, argv, env):
        self._argv, self._env, self._processes = argv, env, []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._thread = threading.Thread(target=self._accept, daemon=True)
        self._thread.start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._listener.close()
        for process in self._processes:
            process.kill()
            process.wait()

    def _accept(self):
        with suppress(OSError):  # closed
            while True:
                with self._listener.accept()[0] as connection:
                    self._processes.append(
                        subprocess.Popen(self._argv, env=self._env, stdin=connection, stdout=connection)
                    )
