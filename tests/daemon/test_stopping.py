import signal

from tests.rig.waiting import PATIENCE_SECONDS


def test_what_was_appended_just_before_a_clean_stop_is_sealed(sentinel, home):
    session = home.session("ls")
    with sentinel.daemon() as daemon:
        sentinel.scan()
        daemon.send_signal(signal.SIGSTOP)
        session.run("pwd")
        daemon.terminate()
        daemon.send_signal(signal.SIGCONT)
        assert daemon.wait(PATIENCE_SECONDS) == 0
    session.path.unlink()
    assert sentinel.restored(session.id) == {session.name: session.written}
