"""`watch`, and the commands that read a bundle. They share the viewer's store."""

import json
import signal
import zipfile

import pytest

from tests.cli.in_process import InProcess
from tests.investigate.conftest import SECRET
from tests.web.viewing import running

pytestmark = pytest.mark.xdist_group("viewer")


def test_watch_follows_calls_verdicts_and_incidents(world):
    with running(world.sentinel, "watch", "--json", "--project", "/srv/watched") as watch:
        assert watch.stderr.readline().startswith("Watching.")
        events = map(json.loads, watch.stdout)
        of_calls = (each for each in events if each["event"] != "incident")
        session = world.home.session(project="/srv/watched")
        use = {"type": "tool_use", "id": "toolu_1", "name": "Bash", "input": {"command": f"echo {SECRET}"}}
        session.add("assistant", message={"role": "assistant", "content": [use]})
        first = next(of_calls)
        assert (first["event"], first["verdict"], first["command"]) == ("call", "pending", "echo [redacted]")
        result = {"type": "tool_result", "tool_use_id": "toolu_1", "content": "ok"}
        session.add("user", message={"role": "user", "content": [result]})
        assert next(of_calls).items() >= {"event": "verdict", "id": "toolu_1"}.items()
        session.path.unlink()
        assert next(each for each in events if "deleted" in each.get("title", ""))["sessions"] == [session.id]
        watch.send_signal(signal.SIGINT)
        assert watch.wait() == 0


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
