from tests.program import stop
from tests.rig.waiting import wait_for


def test_run_seals_live_finds_a_deletion_and_stops_cleanly(sentinel, home):
    home.folder(".claude")
    with sentinel.daemon() as daemon:
        session = home.session("ls")
        wait_for(lambda: sentinel.restored() == {session.name: session.written}, "the session to be sealed")
        status = sentinel.status()
        assert (status["state"], status["running"], status["pid"]) == ("ok", True, daemon.pid)

        session.path.unlink()

        (finding,) = wait_for(sentinel.findings, "a finding")
        assert (finding["kind"], finding["session"]) == ("transcript-deleted", session.id)
        assert [each["id"] for each in sentinel.scan()] == [finding["id"]]
        assert stop(daemon) == 0
    assert sentinel("verify", "--deep").returncode == 0
