"""An operator's erasure on a host that replicates."""

import shutil

import pytest

from tests.erasure.erasing import KEY, Eraser, blank
from tests.replica.test_replicating import configure

pytestmark = pytest.mark.xdist_group("replica")


def test_it_says_what_the_replica_keeps_and_a_rebuilt_store_does_not_bring_it_back(
    sentinel, home, scratch, url, identity
):
    configure(sentinel, url, identity)
    session, eraser = home.session("ls", f"login {KEY}"), Eraser(sentinel)
    sentinel.scan()

    remains = eraser.secret()["remains"]

    assert any("still has encrypted copies" in each and "locked until" in each for each in remains), remains
    assert remains[-1].endswith("Otherwise: sentinel replica send")
    sentinel.scan()
    shutil.rmtree(sentinel.store)
    sentinel.configure("")
    done = sentinel("restore", "--replica", url, "--identity", identity.path, "--to", scratch / "out")
    assert done.returncode == 0, done.stderr
    sentinel.scan()
    left = b"".join(blank(each) if KEY.encode() in each else each for each in session.records)
    assert (sentinel.restored(), eraser.holders(KEY)) == ({session.name: left}, set())
    assert [each["reason"] for each in eraser.verified()] == ["secret"]


def test_nothing_expires_before_the_first_upload(sentinel, home, scratch, url, identity):
    configure(sentinel, "s3://no-such-bucket/fleet", identity)
    sentinel.configure((scratch / "config.toml").read_text() + "[retention]\nmax_days = 30\n")
    old = home.session("ls", days_old=100)

    assert "There is no bucket" in sentinel("scan", "--home", home.path).stderr

    assert sentinel.restored() == {old.name: old.written}
