import math
import os
import shutil
from contextlib import closing

import msgspec
import pytest
import zstandard
from msgspec.structs import replace

from sentinel.api import uploader
from sentinel.api.queries import read
from sentinel.api.replica_verification import verify_with_replica
from sentinel.api.requests import Verify
from sentinel.config.replica import Address
from sentinel.config.store import Store
from sentinel.ledger import earlier_runs
from sentinel.ledger.reader import Reader
from sentinel.model.clock import readable
from sentinel.model.entries import Kind
from sentinel.model.errors import SentinelError
from sentinel.replica import batches, encryption, progress
from sentinel.replica.bucket import Bucket
from sentinel.replica.encryption import Identity
from sentinel.replica.erased_copies import in_replica, unsent_from
from sentinel.replica.host_prefix import HostPrefix
from sentinel.replica.restore import restore_store
from tests.ledger.stores import tampering
from tests.replica.bucket import objects, versions
from tests.replica.hosts import Host, data, finding

pytestmark = pytest.mark.xdist_group("replica")

SECRET = os.urandom(40)  # it does not compress, so it would show in a file


@pytest.fixture
def host(scratch):
    return Host(scratch / "laptop")


@pytest.fixture
def prefix(settings):
    return HostPrefix(Bucket(Address.parse(settings.url), settings), "laptop")


@pytest.fixture
def rebuild(scratch, settings, identity):
    def rebuild(name="rebuilt", opener=identity, **options):
        view = restore_store(Store.at(scratch / name), settings, opener, **options)
        return view, Host(scratch / name)

    return rebuild


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(batches, "_USUAL_BYTES", 1000)
    monkeypatch.setattr(uploader, "_REPORT_SECONDS", math.inf)


def verified(host, settings):
    return verify_with_replica(host.store, Verify(), settings, lambda request: next(read(host.store, request)))


def grow(host, commits):
    with host.writer() as writer:
        for number in range(commits):
            writer.append([data(os.urandom(400), bytes([number % 3]) * 16) for _ in range(3)])


def test_a_backlog_of_several_logs_goes_up_in_batches_and_comes_back_whole(
    host, settings, rebuild, weed, small_batches
):
    for _ in range(2):
        grow(host, 7)
        with host.writer() as writer:
            writer.start_log("it was promoted")
    grow(host, 3)
    host.send(settings)
    assert len(versions(weed, settings.url, "host=laptop/content/")) == 17
    assert len(versions(weed, settings.url, "host=laptop/checkpoints/")) == 2  # before the backlog, and after it
    view, rebuilt = rebuild()
    assert rebuilt.entries()[:-1] == host.entries() and view.warnings == () and view.key == rebuilt.key != host.key
    found = verified(rebuilt, settings)
    assert (found.state, found.logs, found.anchored_entries) == ("intact", 4, len(host.entries()))


def test_a_lost_note_of_progress_costs_no_second_upload(host, settings, weed):
    host.seal(data(b"one"), finding("x"))
    host.send(settings)
    progress.path_for(host.store).write_bytes(b"\0\0")
    before = versions(weed, settings.url)
    assert host.send(settings).content_entries == 3
    assert versions(weed, settings.url) == before
    assert "encrypted copies" in in_replica(host.store, [(1, Kind.DATA)])[0]


def test_a_host_that_was_lost_in_mid_backlog_is_rebuilt_as_far_as_it_got(
    host, settings, rebuild, small_batches, monkeypatch
):
    grow(host, 6)
    with host.writer() as writer:
        writer.erase([2], "secret")  # the record of this never arrives
    put = HostPrefix.put

    def fail_at_the_fourth(prefix, name, content):
        if "/000000000010-" in name:
            raise SentinelError("The laptop is gone.")
        return put(prefix, name, content)

    monkeypatch.setattr(HostPrefix, "put", fail_at_the_fourth)
    with pytest.raises(SentinelError):
        host.send(settings)
    view, rebuilt = rebuild()
    assert (view.entries, view.missing, rebuilt.entries()[:10]) == (10, 1, host.entries()[:10])
    assert "rebuilt with 10 entries, and the replica has a signed checkpoint of 20" in view.warnings[0]
    assert "acknowledge" in verified(rebuilt, settings).problem


def test_what_was_erased_stays_erased_and_what_remains_is_said(host, settings, rebuild, weed, identity):
    sent = host.seal(data(SECRET), data(b"harmless")) - 1
    assert (in_replica(host.store, [(sent, Kind.DATA)]), unsent_from(host.store)) == ([], None)
    until = host.send(settings).lock.until
    unsent = host.seal(data(b"never leaves"))
    assert unsent_from(host.store) == unsent
    (said,) = in_replica(host.store, [(sent, Kind.DATA), (unsent, Kind.DATA)])
    assert "encrypted copies of up to 1 of these entries" in said and f"locked until {readable(until)}" in said
    assert in_replica(host.store, [(unsent, Kind.DATA)])[0].startswith("None of this text was sent")
    with host.writer() as writer:
        writer.erase([sent, unsent], "retention")
    host.send(settings)

    view, rebuilt = rebuild()
    assert (view.erased, view.missing, rebuilt.entries()[:-1]) == (1, 0, host.entries())
    assert not any(SECRET in path.read_bytes() for path in rebuilt.store.path.rglob("*") if path.is_file())
    bodies = [entry.body for entry in rebuild("whole", with_erased=True)[1].entries()]
    assert (bodies[sent], bodies[unsent]) == (SECRET, None)

    before = objects(weed, settings.url, "host=laptop/content/")
    host.send(settings, again=True)
    (box,) = [box for key, box in objects(weed, settings.url, "host=laptop/content/").items() if key not in before]
    assert [item.body for item in batches.opened(box, identity).items] == [entry.body for entry in host.entries()]


def test_forged_content_is_passed_over_even_if_it_came_first(host, settings, rebuild, prefix, identity, scratch):
    host.seal(data(b"the truth"))
    (twin := host.copy(scratch / "twin")).send(replace(settings, name="twin"))
    ((name, version),) = HostPrefix(prefix.bucket, "twin").versions("content/")
    true = batches.opened(prefix.bucket.get(version), identity)
    last = true.items[-1]
    lies = [replace(last, body=b"a big lie"), replace(last, time=1), replace(last, salt=None), replace(last, size=3)]
    forgeries = [replace(true, items=(true.items[0], lie)) for lie in lies]
    forgeries += [replace(true, checkpoint="x"), replace(true, start=1), replace(true, start=-1), {"items": 1}]
    plain = [*map(msgspec.msgpack.encode, forgeries), bytes(batches.MAX_BYTES + 1)]
    for box in (b"", *(encryption.encrypt(identity.recipient, zstandard.compress(each)) for each in plain)):
        prefix.put(name, box)
    with pytest.raises(SentinelError, match="no checkpoint"):
        rebuild()
    host.send(settings)
    assert rebuild()[1].entries()[:-1] == twin.entries()


def test_the_rewritten_history_can_be_rebuilt_too_and_is_called_that(host, settings, rebuild, scratch):
    host.send(settings)
    rewritten = host.copy(scratch / "rewritten")
    host.seal(data(b"the truth"))
    host.send(settings)
    rewritten.seal(data(b"a lie"), data(b"and another"))
    rewritten.send(settings)
    with rewritten.writer() as writer:
        writer.start_log("it contradicted its own checkpoints")
    rewritten.send(settings)
    view, rebuilt = rebuild()
    assert view.contradicted and rebuilt.entries()[:4] == rewritten.entries()
    assert rebuild("first", key=host.key)[1].entries()[:2] == host.entries()


def test_of_several_stores_one_must_be_chosen(host, settings, rebuild, scratch):
    host.send(settings)
    (second := Host(scratch / "second")).send(settings)
    with pytest.raises(SentinelError, match="Choose one with --key") as refusal:
        rebuild()
    assert host.key in str(refusal.value) and second.key in str(refusal.value)
    assert rebuild(key=host.key)[1].entries()[0] == host.entries()[0]
    assert "another log in this store's place" in verified(second, settings).problem


def test_a_rebuild_that_cannot_be_done_says_why_and_leaves_no_store(host, settings, rebuild, scratch):
    host.send(replace(settings, encrypt_to=None))
    with pytest.raises(SentinelError, match="There is no content"):
        rebuild()
    host.send(settings)
    with pytest.raises(SentinelError, match="encrypted to another key"):
        rebuild(opener=Identity.create(scratch / "another.key"))
    with pytest.raises(SentinelError, match="not a key"):
        rebuild(key="sentinel/1")
    assert os.listdir(scratch / "rebuilt") == ["lock"]
    entries = host.entries()
    with pytest.raises(SentinelError, match="There is a store at"):
        rebuild("laptop")
    assert host.entries() == entries == rebuild()[1].entries()[:-1]


def test_damage_on_the_host_keeps_neither_checkpoints_nor_other_content_back(host, settings, rebuild):
    spoiled = host.seal(data(b"spoiled", b"B" * 16), data(b"sound")) - 1
    with tampering(host.store.path) as db:
        db.execute("UPDATE bodies SET data = ? WHERE entry = ?", (b"spoilt!", spoiled))
    (host.store.path / "index.db").mkdir()
    assert f"entry {spoiled} is not the one that was sealed" in host.send(settings).omission
    view, rebuilt = rebuild()
    assert (view.missing, rebuilt.entries()[spoiled + 1].body) == (1, b"sound")
    assert [(each.reason, each.entries) for each in verified(rebuilt, settings).erasures] == [("not in the replica", 1)]


def test_a_store_is_rebuilt_for_a_home_in_another_place(sentinel, home, scratch, settings, rebuild):
    session = home.session("ls")
    sentinel.scan()
    Host(sentinel.store).send(settings)
    home.path = shutil.move(home.path, scratch / "new-home")
    sentinel.store = rebuild(home=home.path)[1].store.path
    session.run("pwd")
    assert [each["kind"] for each in sentinel.scan()] == ["store-tampered"]  # the new key
    with closing(Reader.open(sentinel.store)) as ledger:
        assert earlier_runs.last_start(ledger).home == str(home.path)
    assert sentinel.restored() == {session.name: session.written}
