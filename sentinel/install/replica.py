"""What `install` does about a replica. It asks no server, so it works offline."""

import os
import pwd
from collections.abc import Mapping
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from sentinel import config
from sentinel.config.paths import own_file
from sentinel.config.replica import ReplicaSettings
from sentinel.install import steps
from sentinel.install.steps import Step
from sentinel.model.errors import SentinelError
from sentinel.replica.bucket import NO_BOTO3, check_credentials_file
from sentinel.replica.destination import credentials_for
from sentinel.system.safe_files import write_durably


def for_user(settings: ReplicaSettings, environ: Mapping[str, str]) -> list[Step]:
    if settings.url and settings.credentials_file:
        check_credentials_file(settings.credentials_file, settings.profile)
    return _announce(settings, environ)


def for_isolated(settings: ReplicaSettings, uid: int, account: str, *, new_settings: bool) -> list[Step]:
    """Returns a replica's steps. Credentials are copied only with the settings that name them, never later."""
    own, plan = credentials_for(uid), _announce(settings, os.environ)
    if not (settings.url and settings.credentials_file):
        return plan + steps.remove(own)
    source = Path(own_file(settings.credentials_file))
    if os.path.exists(own) and not (new_settings and os.path.exists(source)):
        return plan
    check_credentials_file(str(source), settings.profile)
    copy = partial(_write, own, config.read_text(source).encode(), account)
    return [*plan, Step(f"Copy {source} to {own}, which the watched user cannot read. Then delete the first", copy)]


def _announce(settings: ReplicaSettings, environ: Mapping[str, str]) -> list[Step]:
    if not settings.url:
        return []
    if not find_spec("boto3"):
        raise SentinelError(NO_BOTO3)
    what = "checkpoints, findings and encrypted content" if settings.encrypt_to else "checkpoints and findings"
    plan = [Step(f"Send {what} to {settings.place}")]
    for variable, key, value in (
        ("AWS_ENDPOINT_URL", "endpoint", settings.endpoint),
        ("AWS_ENDPOINT_URL_S3", "endpoint", settings.endpoint),
        ("AWS_ACCESS_KEY_ID", "credentials_file", settings.credentials_file),
        ("AWS_PROFILE", "profile", settings.profile or settings.credentials_file),
    ):
        if environ.get(variable) and not value:
            raise SentinelError(
                f"A service inherits no shell, so it would not see {variable}. Set `replica.{key}`, or unset that."
            )
    return plan


def _write(path: Path, content: bytes, account: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_durably(path, content, 0o640, pwd.getpwnam(account).pw_gid)
