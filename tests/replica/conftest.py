import uuid
from contextlib import closing, suppress

import pytest
from botocore.exceptions import ClientError

from sentinel.config.replica import ReplicaSettings
from sentinel.replica.encryption import Identity
from tests.needs import need
from tests.replica import weed as seaweedfs
from tests.replica.line import Line
from tests.rig.waiting import wait_for


@pytest.fixture(scope="package")
def weed():
    need(seaweedfs.program(), "SeaweedFS: run `python -m tests.replica.weed`, or put `weed` on the PATH")
    with seaweedfs.running() as server:
        server.locked = server.bucket("COMPLIANCE", days=30)
        wait_for(lambda: _stores(server), "SeaweedFS to store an object")
        yield server


def _stores(server):
    """It listens before it has a volume to write to."""
    with suppress(ClientError):
        return server.client().put_object(Bucket=server.locked, Key="ready", Body=bytes(1 << 20))
    return None


@pytest.fixture
def url(weed):
    """A fleet of its own, under a compliance lock."""
    return f"s3://{weed.locked}/{uuid.uuid4().hex[:8]}/fleet"


@pytest.fixture
def line(weed):
    with closing(Line(weed.port)) as relay:
        yield relay


@pytest.fixture
def identity(scratch):
    made = Identity.create(scratch / "private.key")
    made.path = scratch / "private.key"
    return made


@pytest.fixture
def settings(url, identity):
    return ReplicaSettings(url=url, name="laptop", encrypt_to=identity.recipient)


@pytest.fixture
def sentinel(sentinel, weed, line):
    """The program, which reaches SeaweedFS through `line`, and does not wait to try again."""
    sentinel.env |= weed.env(endpoint=line.endpoint) | {"AWS_MAX_ATTEMPTS": "1"}
    return sentinel
