"""No ruling waits for work on another file."""

MIB = 1 << 20


def test_a_slow_comparison_holds_up_no_other_finding(sentinel, home):
    slow, small = home.session("ls"), home.session("ls")
    endless = home.write(slow.side_file("tool-results/lines.txt"), b"a\n" * 16 * MIB)
    with sentinel.daemon():
        sentinel.scan()
        endless.unlink()
        small.path.unlink()
        (finding,) = sentinel.wait_for_alarms("transcript-deleted")
        assert finding["path"] == small.name


def test_a_loss_that_is_weighed_apart_is_reported(sentinel, home):
    session = home.session("ls")
    large = home.write(session.side_file("tool-results/large.txt"), (b"x" * (MIB - 1) + b"\n") * 33)
    with sentinel.daemon():
        sentinel.scan()
        large.unlink()
        (finding,) = sentinel.scan()
        assert "33 records lost" in finding["summary"]
