"""`watch`, and the commands that read a bundle. They share the viewer's store."""

import json
import signal
import zipfile
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from sentinel.api import client
from sentinel.cli.watch import _pulses
from sentinel.config.store import Store
from sentinel.model.views import Selection
from sentinel.web.masking import Masking
from tests.cli.in_process import InProcess
from tests.investigate.conftest import SECRET
from tests.rig.waiting import PATIENCE_SECONDS, wait_for
from tests.web.viewing import running

pytestmark = pytest.mark.xdist_group("viewer")


def test_watch_follows_calls_verdicts_and_incidents(world):
    with running(world.sentinel, "watch", "--json", "--project", "/srv/watched") as watch:
        wait_for(watch.err, "the first note")
        assert watch.err()[0].startswith("Watching.")

        def printed(**wanted):
            return wait_for(lambda: [e for e in map(json.loads, watch.out()) if e.items() >= wanted.items()], wanted)[0]

        session = world.home.session(project="/srv/watched")
        session.run("cat settings", "DB_PASSWORD=lime52bush18")
        use = {"type": "tool_use", "id": "toolu_1", "name": "Bash", "input": {"command": f"echo {SECRET} lime52bush18"}}
        session.add("assistant", message={"role": "assistant", "content": [use]})
        first = printed(id="toolu_1")
        assert (first["event"], first["verdict"], first["command"]) == ("call", "pending", "echo [redacted] [redacted]")
        result = {"type": "tool_result", "tool_use_id": "toolu_1", "content": "ok"}
        session.add("user", message={"role": "user", "content": [result]})
        printed(event="verdict", id="toolu_1")
        session.path.unlink()
        wait_for(lambda: any("deleted" in line and session.id in line for line in watch.out()), "the incident")
        watch.send_signal(signal.SIGINT)
        assert watch.wait(PATIENCE_SECONDS) == 0


def test_watch_through_the_socket_goes_on_across_a_restart_and_misses_no_call(sentinel, home, capsys):
    shut = Store(Path("/nonexistent"), Store.at(sentinel.store).socket)
    tries = iter(range(PATIENCE_SECONDS))  # or it would try for ever

    def read(query):
        next(tries)
        return client.ask(shut, query, PATIENCE_SECONDS)

    pulses = _pulses(SimpleNamespace(read=read), Selection(), Masking(read, shut), running=True)
    with sentinel.daemon():
        next(pulses)
    home.session("echo meanwhile")
    with sentinel.daemon(), closing(pulses):
        (call,) = wait_for(lambda: next(pulses).calls, "the call")
    assert (call.command, "Trying again" in capsys.readouterr().err) == ("echo meanwhile", True)


@pytest.fixture(scope="module")
def bundle(world):
    path = world.sentinel.scratch / "two.zip"
    world.sentinel("export", world.guilty.id, world.witnessed.id, "--out", path)
    return path


def test_a_bundle_reads_like_its_store_on_a_machine_with_none(world, bundle, scratch, home):
    stranger = InProcess(scratch, home)

    def told(sentinel, *arguments):
        return [[row.get(name) for name in ("text", "verdict", "fate", "witness")] for row in sentinel.rows(*arguments)]

    for command in ("show", "diff"):
        for session in (world.guilty.id, world.witnessed.id):
            assert told(stranger, command, bundle, session) == told(world.sentinel, command, session)
    done = stranger("timeline", bundle)
    assert ("fabricated" in done.stdout, "npm test" in done.stdout, "its own key" in done.stderr) == (True,) * 3
    assert stranger.rows("report", bundle, "--out", scratch / "report.html")[0]["state"] == "critical"
    assert "exit 2" in (scratch / "report.html").read_text()
    assert not stranger.store.exists()


def test_an_altered_bundle_shows_nothing_and_no_file_stands_in_for_a_session(world, bundle):
    altered = world.sentinel.scratch / "last"
    with zipfile.ZipFile(bundle) as old, zipfile.ZipFile(altered, "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"pytest -q", b"pytest -x"))
    done = world.sentinel("show", altered)
    assert (done.returncode, done.stdout, "TAMPERED" in done.stderr) == (2, "", True)
    assert world.sentinel("diff", "last").returncode == 0
