"""The settings as TOML, with a comment on each."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
import tomlkit
from msgspec.structs import replace

from sentinel.config import Settings

# docs/settings.md describes each setting in full.
_MEANINGS = {
    "extra_folders": "Other folders of .jsonl files to seal",
    "excluded_projects": "Folders of which nothing is stored",
    "host_log": "An audit or eslogger log to read",
    "sensor": 'At the isolated level: "auto", "ebpf", "audit" or "off"',
    "rescan_seconds": "Between looks at every file",
    "poll_seconds": "Between looks at live files",
    "heartbeat_seconds": "Between the entries that show that the daemon ran",
    "upkeep_schedule": 'When upkeep runs, in local time. Also "sun 03:00" or "*:15"',
    "agent_folders": 'Further folders of an agent. Such as claude-code = ["~/work/.claude"]',
    "limits.record_mib": "The largest record that is parsed",
    "limits.decompressed_mib": "The most that is read of a compressed file",
    "limits.open_files": "How many live files are held open",
    "alerts.desktop": "Whether to notify on the desktop",
    "alerts.urls": "Where else alerts go",
    "alerts.heartbeat_url": "Fetched at each heartbeat, for a dead man's switch",
    "alerts.least_severity": 'For each channel: "info", "warning" or "critical"',
    "memory.file": "A vault's main note",
    "memory.inbox": "Its folder of unsorted notes",
    "memory.daily": "Its folder of daily notes",
    "memory.archives": "Its folders of retired notes",
    "memory.max_inbox_files": "The most notes that the inbox should hold",
    "memory.max_lines": "The most lines that the main note should have",
    "memory.date_order": "How to read a date such as 03/04",
    "memory.ignore": "Files that are not checked",
    "memory.max_loss_percent": "How much of a note a commit may remove",
    "memory.max_deleted_notes": "How many notes a commit may delete",
    "memory.guarded": "Further files that the guard protects",
    "review.vault": "The vault that approved entries go to",
    "review.max_pending": "The most entries that may wait for review",
    "review.unreviewed": "The severity of a change to memory that nobody reviewed",
    "skills.witnesses": "How many sessions must prove a skill",
    "skills.days": "How long a proof counts",
    "skills.budget": "The most characters that are served at once",
    "skills.authentication": "The stricter proof for skills about credentials",
    "skills.network": "The same, about the network",
    "skills.ci": "The same, about CI",
    "skills.release": "The same, about releases",
    "skills.tiers": "Further such tiers, by name",
    "replica.url": "The bucket, as s3://bucket/prefix",
    "replica.name": "This host's name there",
    "replica.endpoint": "The address of a service other than AWS",
    "replica.region": "The bucket's region",
    "replica.profile": "The profile in the credentials file",
    "replica.credentials_file": "That file, if it is not the usual one",
    "replica.encrypt_to": "The public key to encrypt uploads to",
    "replica.finding_text": "Whether reports hold the findings' text",
    "replica.interval_seconds": "Between uploads",
    "retention.max_days": "Sessions that are older expire",
    "retention.max_mib": "Past this size, the oldest sessions expire",
    "retention.min_days": "No younger session expires for size",
    "retention.quota_mib": "The most that the store may take",
}
_ADDRESS = re.compile(r"(\w[\w+.-]*://).*", re.DOTALL)
_AFTER_HOST = re.compile(r"(://[^/?#]*)[/?#].+", re.DOTALL)


def without_addresses(settings: Settings) -> Settings:
    """Redacts the alert and heartbeat URLs after the scheme, and the replica's endpoint after its host."""
    heartbeat, endpoint = settings.alerts.heartbeat_url, settings.replica.endpoint
    urls = tuple(map(_scheme_only, settings.alerts.urls))
    return replace(
        settings,
        alerts=replace(settings.alerts, urls=urls, heartbeat_url=heartbeat and _scheme_only(heartbeat)),
        replica=replace(settings.replica, endpoint=endpoint and _AFTER_HOST.sub(r"\1/[redacted]", endpoint)),
    )


def _scheme_only(url: str) -> str:
    """Any later part may be secret, even the host."""
    return f"{found[1] if (found := _ADDRESS.match(url)) else ''}[redacted]"


def as_toml(settings: Settings) -> str:
    """Returns the settings as TOML. Defaults are commented out, so that they follow those of later versions."""
    return "\n".join(_table(settings, Settings(), "")) + "\n"


def _table(table: msgspec.Struct, defaults: msgspec.Struct, prefix: str) -> Iterator[str]:
    values = {field.encode_name: field.name for field in msgspec.structs.fields(table)}
    inner = [key for key, name in values.items() if isinstance(getattr(table, name), msgspec.Struct)]
    for key in sorted(values, key=inner.__contains__):
        value, default = getattr(table, values[key]), getattr(defaults, values[key])
        yield from [""] if key in inner else []
        yield from [f"## {_MEANINGS[prefix + key]}"] if prefix + key in _MEANINGS else []
        if key in inner:
            yield f"[{prefix}{key}]"
            yield from _table(value, default, f"{prefix}{key}.")
        else:
            yield f"{'# ' if value == default else ''}{key} = {_value(msgspec.to_builtins(value))}".rstrip()


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(f'{tomlkit.key(key).as_string()} = {_value(each)}' for key, each in value.items())}}}"
    return "" if value is None else str(tomlkit.item(list(value) if isinstance(value, tuple) else value).as_string())
