"""An S3 bucket, through boto3. It lists versions and never deletes.

No message repeats what boto3 or the server said, since both quote credentials.
"""

import os
import re
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from hashlib import md5
from typing import Any
from urllib.parse import urlsplit

from sentinel.config.paths import own_file
from sentinel.config.replica import Address, ReplicaSettings, check_endpoint
from sentinel.model.clock import SECOND
from sentinel.model.errors import SentinelError
from sentinel.model.replica import Lock

CONNECTIONS = 16
NO_BOTO3 = "A replica needs boto3. Install Sentinel with: pipx install '.[replica]'"
_NO_LOCK = ("ObjectLockConfigurationNotFoundError", "NoSuchObjectLockConfiguration", "InvalidRequest", "NotImplemented")
_SOURCES = {
    "env": "the environment",
    "shared-credentials-file": "the credentials file",
    "config-file": "the AWS config file",
    "custom-process": "credential_process",
    "iam-role": "the instance's role",
}
_REFUSALS = {
    "InvalidAccessKeyId": "The credentials from {source} are wrong: {server} does not know their access key id.",
    "SignatureDoesNotMatch": "The credentials from {source} are wrong: their secret key does not fit their key id.",
    "InvalidToken": "The credentials from {source} are wrong: {server} does not accept their session token.",
    "ExpiredToken": "The credentials from {source} have expired.",
    "AccessDenied": "The credentials from {source} are not allowed {action} on {url}. Check their policy.",
    "NoSuchBucket": "There is no bucket {bucket} at {server}.",
    "RequestTimeTooSkewed": "This machine's clock is too far from that of {server}.",
    "AuthorizationHeaderMalformed": "The credentials from {source} are malformed, or the region is not the bucket's.",
    "PermanentRedirect": "The bucket {bucket} is in another region. Set `replica.region`.",
}


class Gone(SentinelError):
    """That version was deleted after it was listed."""


@dataclass(frozen=True)
class Version:
    name: str  # below the fleet's prefix
    id: str
    time: int  # by the server's clock
    size: int


class Bucket:
    def __init__(self, address: Address, settings: ReplicaSettings) -> None:
        self.address, self.server, self._source = address, "the server", "AWS's settings"
        self.page = 1000
        try:
            import botocore.session
            from boto3 import Session
            from botocore.config import Config
        except ImportError:
            raise SentinelError(NO_BOTO3) from None
        with self._explained("to connect"):
            core = botocore.session.Session(profile=settings.profile)
            core.register_component("data_loader", _models())
            core.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=_parse_time)
            keys = _keys_in(settings.credentials_file, settings.profile) if settings.credentials_file else {}
            if keys:
                core.set_config_variable("profile", None)
            session = Session(botocore_session=core, region_name=settings.region, **keys)
            if (credentials := session.get_credentials()) is None:
                raise SentinelError(
                    "There are no credentials for the replica. Set `replica.credentials_file`, or AWS_ACCESS_KEY_ID"
                    " and AWS_SECRET_ACCESS_KEY, or fill in ~/.aws/credentials."
                )
            self._source = settings.credentials_file or _SOURCES.get(credentials.method, self._source)
            frozen = credentials.get_frozen_credentials()
            if not all(re.fullmatch(r"[!-~]*", part or "") for part in frozen[:3]):
                raise SentinelError(f"The credentials from {self._source} hold a space or a character that no key has.")
            config = Config(
                connect_timeout=10,
                read_timeout=60,
                retries={"mode": "standard"},
                max_pool_connections=CONNECTIONS,
                # Many servers know only Content-MD5, which is also what Object Lock asks for.
                request_checksum_calculation="when_required",
                response_checksum_validation="when_required",
            )
            self._s3 = session.client("s3", endpoint_url=settings.endpoint, config=config)
            check_endpoint(self._s3.meta.endpoint_url)
            self.server = urlsplit(self._s3.meta.endpoint_url).netloc

    def put(self, name: str, data: bytes) -> str | None:
        """Uploads an object, and returns its version's id if the bucket keeps versions."""
        digest = b64encode(md5(data, usedforsecurity=False).digest()).decode()
        with self._explained("s3:PutObject"):
            version: str | None = self._s3.put_object(**self._at(name), Body=data, ContentMD5=digest).get("VersionId")
        return version

    def get(self, version: Version) -> bytes:
        with self._explained("s3:GetObjectVersion"):
            data: bytes = self._s3.get_object(**self._at(version.name), VersionId=version.id)["Body"].read()
        return data

    def versions(self, prefix: str, after: str = "") -> Iterator[Version]:
        """Lists every version of the objects, since a lock stops neither a newer version nor a delete marker."""
        marker = {"KeyMarker": self.address.prefix + after} if after else {}
        for page in self._pages(prefix, marker):
            for row in page.get("Versions", ()):
                name = row["Key"].removeprefix(self.address.prefix)
                yield Version(name, row.get("VersionId") or "null", _micros(row["LastModified"]), row["Size"])

    def folders(self, prefix: str) -> Iterator[str]:
        """Yields each distinct text that follows the prefix in an object's name, up to the next slash."""
        for page in self._pages(prefix, {"Delimiter": "/"}):
            for row in page.get("CommonPrefixes", ()):
                yield row["Prefix"].removeprefix(self.address.prefix + prefix).removesuffix("/")

    def lock_of(self, name: str, version: str | None) -> Lock:
        """Returns the lock on that version, which may differ from the bucket's present default."""
        with self._explained("s3:GetObjectRetention"), _unless_unlocked():
            which = {"VersionId": version} if version else {}
            retention = self._s3.get_object_retention(**self._at(name), **which).get("Retention", {})
            if retention.get("Mode") in ("COMPLIANCE", "GOVERNANCE") and retention.get("RetainUntilDate"):
                return Lock(retention["Mode"].lower(), _micros(retention["RetainUntilDate"]))
        with self._explained("s3:GetBucketObjectLockConfiguration"), _unless_unlocked():
            found = self._s3.get_object_lock_configuration(Bucket=self.address.bucket)
            return Lock("none", possible=found.get("ObjectLockConfiguration", {}).get("ObjectLockEnabled") == "Enabled")
        return Lock("none", possible=False)

    def _pages(self, prefix: str, options: dict[str, str]) -> Iterator[dict[str, Any]]:
        where = {"Bucket": self.address.bucket, "Prefix": self.address.prefix + prefix, "MaxKeys": self.page}
        with self._explained("s3:ListBucketVersions"):
            yield from self._s3.get_paginator("list_object_versions").paginate(**where, **options)

    def _at(self, name: str) -> dict[str, str]:
        return {"Bucket": self.address.bucket, "Key": self.address.prefix + name}

    @contextmanager
    def _explained(self, action: str) -> Iterator[None]:
        try:
            yield
        except SentinelError:
            raise
        except Exception as error:
            kind = Gone if _code(error) in ("NoSuchKey", "NoSuchVersion") else SentinelError
            raise kind(self._explain(error, action)) from None

    def _explain(self, error: Exception, action: str) -> str:
        from botocore import exceptions as boto

        if isinstance(error, boto.ClientError):
            other = "The replica at {server} refused {action}, with the code {code}."
            code = _code(error) if re.fullmatch(r"[A-Za-z.]{1,60}|\d{3}", _code(error)) else "unknown"
            words = {"source": self._source, "server": self.server, "url": self.address, "action": action, "code": code}
            return _REFUSALS.get(code, other).format(**words, bucket=self.address.bucket)
        for kinds, text in (
            (boto.SSLError, f"The TLS certificate of {self.server} is not trusted. AWS_CA_BUNDLE can name its issuer."),
            (boto.ProxyConnectionError, f"Cannot reach the proxy on the way to {self.server}."),
            (
                (boto.ConnectTimeoutError, boto.ReadTimeoutError),
                f"The replica at {self.server} did not answer in time.",
            ),
            (boto.ConnectionError, f"Cannot reach the replica at {self.server}."),
            ((boto.HTTPClientError, boto.IncompleteReadError), f"The connection to {self.server} broke off."),
            (boto.PartialCredentialsError, "The replica's credentials lack their access key id or their secret key."),
            (boto.ProfileNotFound, "The AWS profile that is named for the replica is in none of AWS's files."),
            (boto.ConfigParseError, "An AWS config or credentials file cannot be read. Save it as UTF-8 with no BOM."),
            (boto.CredentialRetrievalError, "The program or service that gives the replica's credentials failed."),
            (boto.InvalidRegionError, "The replica's region is not a region's name."),
        ):
            if isinstance(error, kinds):
                return text
        if isinstance(error, ValueError) and "endpoint" in str(error).lower():
            return "The replica's endpoint has the form https://HOST or https://HOST:PORT."
        return f"Cannot use the replica at {self.server} ({type(error).__name__}). Is that an S3 endpoint?"


@cache
def _models() -> Any:
    """Returns a shared botocore loader, since reading the S3 API's description is most of a new session's cost."""
    from botocore.loaders import create_loader

    return create_loader(os.environ.get("AWS_DATA_PATH"))


def check_credentials_file(path: str, profile: str | None) -> None:
    _keys_in(path, profile)


def _keys_in(path: str, profile: str | None) -> dict[str, str]:
    """Reads a credentials file without boto3, so that it overrides the environment and may have any encoding."""
    import configparser
    from pathlib import Path

    from sentinel.config import read_text

    parser, section = configparser.RawConfigParser(), profile or "default"
    try:
        parser.read_string(read_text(Path(own_file(path))))
        keys = {name: parser[section][name] for name in ("aws_access_key_id", "aws_secret_access_key")}
    except (configparser.Error, KeyError):
        keys = {}
    if not keys or not all(keys.values()):
        raise SentinelError(f"{path} needs a section [{section}] with aws_access_key_id and aws_secret_access_key.")
    return keys | ({"aws_session_token": token} if (token := parser[section].get("aws_session_token")) else {})


@contextmanager
def _unless_unlocked() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if _code(error) not in _NO_LOCK:
            raise


def _code(error: Exception) -> str:
    response = getattr(error, "response", None)
    return str(response.get("Error", {}).get("Code", "")) if isinstance(response, dict) else ""


def _parse_time(text: str) -> datetime:
    """Parses a time stamp quickly, since botocore's own parser takes most of the time of a long listing."""
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        from botocore.utils import parse_timestamp

        moment: datetime = parse_timestamp(text)
        return moment


def _micros(moment: datetime) -> int:
    return round(moment.timestamp() * SECOND)
