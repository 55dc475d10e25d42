"""A daemon does not go quiet unnoticed. The cases that need systemd are in tests/install."""

import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.program import stop
from tests.rig.waiting import wait_for


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.got.append(self.rfile.read(int(self.headers.get("Content-Length", 0))).decode() or self.path)
        self.send_response(self.server.answer)
        self.end_headers()

    do_GET = do_POST


@pytest.fixture
def service():
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.got, server.answer = [], 200
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_a_stop_while_an_agent_runs_is_alerted_before_the_exit(sentinel, home, service):
    sentinel.configure(f'[alerts]\nurls = ["json://127.0.0.1:{service.server_port}"]\n')
    shutil.copy("/bin/sh", home / "claude")
    with sentinel.daemon() as daemon, sentinel.shell("mkfifo never; exec ./claude -c ': > up; read a < never'"):
        wait_for((home / "up").exists, "the agent")
        assert stop(daemon) == 0
    assert len(service.got) == 1 and "Sentinel was not watching" in service.got[0] and "Warning" in service.got[0]
    (finding,) = sentinel.findings()
    assert finding["kind"] == "monitor-gap" and "stopped while Claude Code" in finding["summary"]


def test_a_heartbeat_that_is_refused_is_a_problem_until_one_arrives(sentinel, service):
    sentinel.configure(
        f'heartbeat_seconds = 1\n[alerts]\nheartbeat_url = "http://127.0.0.1:{service.server_port}/t0ken"'
    )
    service.answer = 404
    with sentinel.daemon():
        (problem,) = wait_for(lambda: sentinel.status()["problems"], "the refusal")
        assert problem["text"] == "The heartbeat could not be sent: the service answered 404."
        service.answer = 200
        wait_for(lambda: not sentinel.status()["problems"], "a heartbeat to arrive")
    assert set(service.got) == {"/t0ken"} and "t0ken" not in sentinel.log.read_text()
