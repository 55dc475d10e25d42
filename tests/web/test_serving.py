"""Whom the viewer refuses, and its requests over the daemon's socket."""

from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest

from sentinel.api import client, queries
from sentinel.api import requests as ask
from sentinel.config.store import Store
from sentinel.investigate.records import Spot
from tests.rig.waiting import PATIENCE_SECONDS, wait_for
from tests.web.viewing import fetch

pytestmark = pytest.mark.xdist_group("viewer")


def test_it_refuses_others(world):
    where = urlsplit(world.url)
    root, other = f"http://{where.netloc}/", "http://127.0.0.1:1"
    cases = [
        (200, fetch(world.url + "incidents", Host=f"localhost:{where.port}", Origin=f"http://localhost:{where.port}")),
        *((403, fetch(root + path)) for path in ("", "viewer.js", "changes", "%ff/", where.path[1:-2] + "/")),
        *((403, fetch(world.url, Host=host)) for host in (f"evil.invalid:{where.port}", "127.0.0.1:1", "")),
        *((403, fetch(world.url, Origin=origin)) for origin in ("http://evil.invalid", other, "null")),
        (403, fetch(world.url, Sec_Fetch_Site="same-site", Sec_Fetch_Dest="iframe")),
        (405, fetch(world.url, "POST")),
        *((404, fetch(world.url + path)) for path in ("nothing", "a/b", "incident", "sessions?page=-1")),
        *((400, fetch(world.url + path)) for path in ("session?id=%00%ff", "incident?id=99999")),
    ]
    assert [response.status for _, response in cases] == [status for status, _ in cases]
    for _, response in cases:
        assert response.headers["Content-Security-Policy"].startswith("default-src 'none'; script-src 'self';")
        assert (response.headers["Referrer-Policy"], response.headers["Set-Cookie"]) == ("no-referrer", None)
        assert where.path.strip("/") not in response.text
    sockets = psutil.Process(world.server.pid).net_connections()
    assert [each.laddr.ip for each in sockets if each.status == "LISTEN"] == ["127.0.0.1"]


def test_a_port_in_use_and_a_missing_store_are_explained(world, sentinel):
    assert "Choose another" in world.sentinel("view", "--port", urlsplit(world.url).port).stderr
    assert "There is no store" in sentinel("view", "--no-browser").stderr


def test_a_reader_who_cannot_open_the_store_gets_the_same_from_the_daemon(world):
    store = Store.at(world.sentinel.store)
    shut = Store(Path("/nonexistent"), store.socket)
    query = ask.SessionPage(world.editing.id, "conversation", Spot())
    assert next(client.ask(shut, query)).stretch == next(queries.read(store, query)).stretch
    pulses = client.ask(shut, ask.Follow(), PATIENCE_SECONDS)
    before = next(pulses).entries
    world.home.session("uname")
    wait_for(lambda: next(pulses).entries > before, "the pulse")
    pulses.close()
