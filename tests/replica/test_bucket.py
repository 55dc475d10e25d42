"""Credentials, locks, the documented policy, and settings that are wrong."""

import json
import re
import socket
from contextlib import closing
from pathlib import Path

import pytest
from botocore.exceptions import ClientError
from msgspec.structs import replace

from sentinel import config
from sentinel.config.replica import Address, ReplicaSettings
from sentinel.config.store import Store
from sentinel.install import replica as installing
from sentinel.ledger.reader import Reader
from sentinel.model import clock
from sentinel.model.errors import SentinelError
from sentinel.replica import destination
from sentinel.replica.encryption import Identity
from sentinel.replica.restore import restore_store
from sentinel.replica.status import health
from tests.replica.bucket import versions
from tests.replica.hosts import Host, finding
from tests.replica.weed import ADMIN, LIMITED

pytestmark = pytest.mark.xdist_group("replica")

PAGE = (Path(__file__).parents[2] / "docs/replica.md").read_text()


@pytest.fixture
def host(scratch):
    return Host(scratch / "laptop")


def health_of(host, url=None, running=False):
    with closing(Reader.open(host.store.path)) as ledger:
        return health(host.store, ledger, url, running=running)


def texts(remarks):
    return " ".join(remark.text for remark in remarks)


def credentials(path, keys, encoding="utf-8"):
    path.write_bytes(
        f"[default]\r\naws_access_key_id = {keys[0]}\r\naws_secret_access_key = {keys[1]} \r\n".encode(encoding)
    )
    return str(path)


@pytest.mark.parametrize(
    ("mode", "lock", "problem", "note"),
    [
        (False, "none", "its bucket has no Object Lock", ""),
        (None, "none", "its bucket has no default retention", ""),
        ("GOVERNANCE", "governance", "", "administrator can lift"),
    ],
)
def test_status_says_when_the_lock_is_weak_or_missing(host, weed, mode, lock, problem, note):
    host.send(ReplicaSettings(url=f"s3://{weed.bucket(mode)}", name="laptop"))
    found = health_of(host)
    assert found.view.lock == lock and problem in texts(found.problems) and note in texts(found.notes)
    assert (len(found.problems), len(found.notes)) == (bool(problem), bool(note))


def test_status_says_when_uploads_have_stopped_and_when_the_lock_has_run_out(host, settings, monkeypatch):
    host.send(settings)
    host.seal()
    assert (health_of(host).problems, health_of(host).notes, health_of(host).view.lag_entries) == ((), (), 1)
    now = clock.now()
    monkeypatch.setattr(clock, "now", lambda: now + 3 * clock.DAY + clock.HOUR)
    assert health_of(host).problems == ()  # only a heartbeat is waiting
    host.seal(finding("x"))
    assert "The replica is 3 days behind" in texts(health_of(host).problems)
    assert health_of(host, None, running=True).problems == ()
    monkeypatch.setattr(clock, "now", lambda: now + 31 * clock.DAY)
    assert "The replica's lock ran out on" in texts(health_of(host).problems)


@pytest.mark.parametrize(
    ("variables", "said"),
    [
        ({"AWS_ACCESS_KEY_ID": "dummy-unknown"}, "does not know their access key id"),
        ({"AWS_ACCESS_KEY_ID": "dummy-id\r"}, "hold a space or a character that no key has"),
        ({"AWS_ACCESS_KEY_ID": LIMITED[0], "AWS_SECRET_ACCESS_KEY": LIMITED[1]}, "not allowed s3:ListBucketVersions"),
        ({"AWS_SECRET_ACCESS_KEY": None}, "lack their access key id or their secret key"),
        ({"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}, "There are no credentials"),
        ({"AWS_PROFILE": "dummy-profile"}, "profile that is named for the replica is in none"),
        ({"AWS_ENDPOINT_URL": "http://dummy-id:dummy-secret@{server}"}, "with no password"),
    ],
)
def test_each_fault_of_the_credentials_is_named_without_them(host, settings, weed, monkeypatch, variables, said):
    for name, value in variables.items():
        if value is None:
            monkeypatch.delenv(name)
        else:
            monkeypatch.setenv(name, value.format(server=f"127.0.0.1:{weed.port}"))
    with pytest.raises(SentinelError, match=said) as refusal:
        host.send(settings)
    assert "dummy" not in str(refusal.value) and said in texts(health_of(host).problems)


def test_a_missing_bucket_and_a_missing_server_are_named(host, settings, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    with pytest.raises(SentinelError, match="There is no bucket never-made at 127"):
        host.send(replace(settings, url="s3://never-made"))
    with socket.socket() as ours, pytest.raises(SentinelError, match="Cannot reach the replica at 127"):
        ours.bind(("127.0.0.1", 0))  # and does not listen
        host.send(replace(settings, endpoint=f"http://127.0.0.1:{ours.getsockname()[1]}"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_named_credentials_file_wins_however_it_was_saved(host, settings, scratch, monkeypatch, encoding):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy-unknown")
    named = replace(settings, credentials_file=credentials(scratch / "keys", ADMIN, encoding))
    assert host.send(named).entries == 1
    (scratch / "keys").write_text("dummy-id\ndummy-secret\n")
    with pytest.raises(SentinelError, match=r"needs a section \[default\]") as refusal:
        host.send(named)
    assert "dummy" not in str(refusal.value)


def test_the_documented_policy_is_enough_for_a_host_and_allows_nothing_else(host, weed, scratch, identity):
    policy = json.loads(re.search(r"```json\n(.*?)```", PAGE, re.S)[1].replace("evidence", weed.locked))
    # As the bucket's policy, since SeaweedFS attaches none to a user from its settings file.
    statements = [each | {"Principal": "*"} for each in policy["Statement"]]
    weed.client().put_bucket_policy(Bucket=weed.locked, Policy=json.dumps(policy | {"Statement": statements}))
    try:
        url, keys = f"s3://{weed.locked}/fleet", credentials(scratch / "keys", LIMITED)
        settings = ReplicaSettings(url=url, name="laptop-7", credentials_file=keys, encrypt_to=identity.recipient)
        host.seal(finding("x"))
        assert host.send(settings).lock.mode == "compliance"
        assert restore_store(Store.at(scratch / "rebuilt"), settings, identity).entries == 2
        s3, (key, version) = weed.client(LIMITED), versions(weed, url)[0]
        for refused in (
            lambda: s3.delete_object(Bucket=weed.locked, Key=key),
            lambda: s3.delete_object(Bucket=weed.locked, Key=key, VersionId=version),
            lambda: s3.put_object(Bucket=weed.locked, Key="fleet/host=laptop-8/x", Body=b""),
            lambda: s3.list_object_versions(Bucket=weed.locked, Prefix="fleet/host=laptop-8/"),
            lambda: s3.list_object_versions(Bucket=weed.locked, Prefix="fleet/"),
            lambda: s3.put_object_lock_configuration(Bucket=weed.locked, ObjectLockConfiguration={}),
        ):
            with pytest.raises(ClientError, match="AccessDenied"):
                refused()
    finally:
        weed.client().delete_bucket_policy(Bucket=weed.locked)


def test_a_prefix_may_hold_any_text(host, weed, url, identity, scratch):
    settings = ReplicaSettings(url=f"{url}/büro 2+2%41&x//", name="a@b", encrypt_to=identity.recipient)
    host.send(settings)
    assert restore_store(Store.at(scratch / "rebuilt"), replace(settings, name=None), identity).host == "a@b"


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ('url = "s3://dummy-id:dummy-secret@bucket/x"', "has the form s3://BUCKET/PREFIX"),
        ('url = "https://example.org/bucket"', "has the form s3://BUCKET/PREFIX"),
        ('url = "s3://bucket/../x"', "has the form s3://BUCKET/PREFIX"),
        ('url = "s3://bucket/fleet/host=laptop"', "that of the whole fleet"),
        ('name = "a/b"', "host's name has"),
        ('endpoint = "s3.example.org"', "has the form https://HOST"),
        ('credentials_file = "keys"', "must begin with / or ~"),
        ('encrypt_to = "SENTINEL-PRIVATE-dummy"', "is the private key"),
        ('encrypt_to = "age1qqqq"', "is mistyped"),
    ],
)
def test_a_bad_setting_is_refused_by_name(setting, said):
    with pytest.raises(SentinelError, match=re.escape(said)) as refusal:
        config.parse(f"[replica]\n{setting}\n", Path("config.toml"))
    assert "dummy" not in str(refusal.value)


def test_a_key_is_never_overwritten_and_a_slip_in_it_shows(identity):
    with pytest.raises(SentinelError, match="may be the only key"):
        Identity.create(identity.path)
    assert identity.path.stat().st_mode & 0o777 == 0o600
    identity.path.write_text(identity.path.read_text(), encoding="utf-16", newline="\r\n")
    assert Identity.load(identity.path).recipient == identity.recipient
    slipped = identity.recipient[:30] + ("B" if identity.recipient[30] == "A" else "A") + identity.recipient[31:]
    with pytest.raises(ValueError, match="mistyped"):
        ReplicaSettings(encrypt_to=slipped)


def test_the_default_name_tells_homes_apart_and_fits_a_key(monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "Zoë's Mac.local")
    names = {destination.default_name(home, 61234) for home in ("/a", "/b", "/a")}
    assert len(names) == 2 and all(re.fullmatch(r"Zo__s_Mac-61234-[0-9a-f]{8}", name) for name in names)
    assert Address.parse(" S3://bucket//a/b/ ") == Address("bucket", "a/b/")


def test_install_refuses_what_only_the_shell_knows():
    settings = ReplicaSettings(url="s3://bucket/fleet")
    with pytest.raises(SentinelError, match=r"would not see AWS_ENDPOINT_URL\. Set `replica\.endpoint`"):
        installing.for_user(settings, {"AWS_ENDPOINT_URL": "http://127.0.0.1:1"})
    assert [step.text for step in installing.for_user(settings, {})] == [
        "Send checkpoints and findings to s3://bucket/fleet"
    ]
