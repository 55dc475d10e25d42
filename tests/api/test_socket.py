import signal
import socket
from contextlib import ExitStack

import pytest

from sentinel.api import client, server
from sentinel.api.queries import read
from sentinel.api.requests import Calls, End, Probe, Restore, Status
from sentinel.config.store import Store
from sentinel.model.errors import SentinelError
from sentinel.model.views import Selection
from sentinel.system import wire
from tests.rig.waiting import wait_for


def calls_of(session):
    return Calls(selection=Selection(sessions=(session,)))


def connect(sentinel):
    connection = socket.socket(socket.AF_UNIX)
    with client.address(sentinel.store / "daemon.sock") as where:
        connection.connect(where)
    return connection


@pytest.mark.parametrize(
    ("sent", "complaint"),
    [(b"\x7f\xff\xff\xff", "larger than the limit"), (b"\0\0\0\3abc", "cannot be read"), (b"\0\0", "ended")],
)
def test_a_bad_request_is_refused(sentinel, sent, complaint):
    with sentinel.daemon(), connect(sentinel) as connection:
        connection.sendall(sent)
        connection.shutdown(socket.SHUT_WR)
        assert complaint in wire.receive(connection.makefile("rb"), End).error
        assert sentinel.status()["state"] == "ok"


def test_stuck_clients_delay_no_sealing(sentinel, home):
    session = home.session()
    session.run("cat big", output="x" * (4 << 20))
    with sentinel.daemon(), ExitStack() as stuck:
        sentinel.scan()
        for number in range(server.MAX_CLIENTS + 4):
            connection = stuck.enter_context(connect(sentinel))
            if number < 2:  # these ask, and then never read
                with connection.makefile("wb") as out:
                    wire.send(out, client.enveloped(Restore()))
        session.run("ls")
        wait_for(lambda: session.written in sentinel.restored().values(), "the append to be sealed")


def test_requests_are_bounded_in_rate(sentinel):
    with sentinel.daemon(), pytest.raises(SentinelError, match="Too many requests"):
        for _ in range(100 * server.BURST):
            list(client.ask(Store.at(sentinel.store), Probe()))


def test_the_socket_gives_the_rows_that_the_store_does(sentinel, home):
    session = home.session("ls", "pwd")
    with sentinel.daemon():
        sentinel.scan()
        assert [call.id for call in client.ask(Store.at(sentinel.store), calls_of(session.id))] == session.calls
        with pytest.raises(SentinelError, match="No session"):
            list(client.ask(Store.at(sentinel.store), calls_of("nothing")))


def test_a_frozen_daemon_is_not_reported_as_well(sentinel):
    with sentinel.daemon() as daemon:
        daemon.send_signal(signal.SIGSTOP)
        done = sentinel("status")
    assert done.returncode == 3 and "does not answer" in done.stdout


def test_a_client_of_another_version_is_told_to_restart_the_daemon_and_still_reads(sentinel, home, monkeypatch):
    session = home.session("ls")
    with sentinel.daemon():
        sentinel.scan()
        store = Store.at(sentinel.store)
        monkeypatch.setattr(client, "__version__", "99.0")
        with pytest.raises(SentinelError, match=r"another version.*Restart it.*sentinel install"):
            client.probe(store)
        assert [call.id for call in read(store, Calls())] == session.calls
        assert next(read(store, Status())).next == "sentinel install"
