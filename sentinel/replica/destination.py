"""Which bucket a store goes to, with which credentials, and under which name."""

import os
import pwd
import re
import socket
from contextlib import closing, suppress
from hashlib import sha256
from pathlib import Path

from msgspec.structs import replace

from sentinel.config import installation
from sentinel.config.replica import Address, ReplicaSettings
from sentinel.config.store import Store
from sentinel.ledger import earlier_runs
from sentinel.ledger.reader import Reader
from sentinel.model.errors import SentinelError
from sentinel.model.text import path_of, to_bytes
from sentinel.replica import progress
from sentinel.replica.bucket import Bucket
from sentinel.replica.host_prefix import HostPrefix


def credentials_for(uid: int) -> Path:
    """The isolated level's own copy of `replica.credentials_file`."""
    return installation.isolated_record(uid).with_name("replica-credentials")


def require_url(settings: ReplicaSettings) -> str:
    if settings.url is None:
        raise SentinelError("No replica is named. Give --replica s3://BUCKET/PREFIX, or set `replica.url`.")
    return settings.url


def bucket_of(settings: ReplicaSettings) -> Bucket:
    return Bucket(Address.parse(require_url(settings)), settings)


def prefix_of(store: Store, settings: ReplicaSettings) -> HostPrefix:
    if store.isolated_for is not None and settings.credentials_file:
        own = credentials_for(store.isolated_for)
        settings = replace(settings, credentials_file=str(own)) if os.access(own, os.R_OK) else settings
    return HostPrefix(bucket_of(settings), host_name(store, settings))


def host_name(store: Store, settings: ReplicaSettings) -> str:
    """Returns this host's name in the bucket. The first choice is kept, since a laptop's hostname can change."""
    if name := settings.name or progress.load(store).host:
        return name
    if store.isolated_for is not None:
        service = installation.load(installation.isolated_record(store.isolated_for))
        return default_name(service.home, service.uid)
    store.require()
    with closing(Reader.open(store.path)) as ledger:
        if not (started := earlier_runs.last_start(ledger)):
            raise SentinelError("The store has never watched a home. Start with: sentinel scan")
    return default_name(started.home, started.owner)


def default_name(home: str, owner: int) -> str:
    """Names a host by its machine, user and home, so that a replaced store gets the same name and is noticed."""
    user, own_home = str(owner), False
    with suppress(KeyError):  # a copied home's owner may have no account here
        account = pwd.getpwuid(owner)
        user, own_home = account.pw_name, os.path.realpath(account.pw_dir) == path_of(home)
    words = [socket.gethostname().partition(".")[0][:63], user[:40]]
    words += [] if own_home else [sha256(to_bytes(home)).hexdigest()[:8]]
    return re.sub(r"[^A-Za-z0-9._-]", "_", "-".join(words)).lstrip("._-")
