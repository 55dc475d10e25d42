"""Sentinel's own starts, stops and heartbeats, which show when it was watching."""

from typing import Literal

import msgspec

PROMOTION = "it was promoted to the isolated level"
ROLLED_BACK = "it contradicted its own checkpoints"


class Limits(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What the parsers will take on. They are sealed with each start, so that the index can be derived again."""

    record_bytes: int = 64 << 20
    decompressed_bytes: int = 4 << 30


class Base(msgspec.Struct, frozen=True, omit_defaults=True):
    """One agent's folder, relative to the home unless it is outside."""

    agent: str
    path: str
    database: str | None = None  # if this file is all that the agent has there


class Started(msgspec.Struct, frozen=True, tag="started"):
    mode: Literal["run", "scan"]
    version: str
    home: str
    owner: int
    host_uid: int | None  # the watched user in the host logs, if any were given
    bases: tuple[Base, ...]
    limits: Limits
    boot: str
    excluded: tuple[str, ...] = ()  # the folders, or patterns for them, of which nothing is sealed
    homes: str | None = None  # the pattern of a scan of many homes, whose common folder is then `home`
    notes: tuple[str, ...] = ()  # on the paths in the settings that matched nothing
    booted: int | None = None  # as `clock.booted` gives it
    defers: bool = False  # in this run, an entry that is slow to parse joins the index's backlog
    shut_down: bool = False  # the system recorded a shutdown after the last entry before this one


class Heartbeat(msgspec.Struct, frozen=True, tag="heartbeat"):
    looked: int  # every watched file was looked at after this time
    judged: int  # every entry below this number has been judged
    booted: int | None = None


class Stopped(Heartbeat, frozen=True, tag="stopped"):
    pass


class Horizon(msgspec.Struct, frozen=True):
    """Says how complete the sealed record is, so that a detector knows whether to wait for more."""

    size: int  # of the ledger
    time: int
    complete: bool  # everything that had happened by `time` is sealed
    final: bool = False  # nothing more is coming, so nothing is worth waiting for
    half_read: tuple[bytes, ...] = ()  # the streams of rewritten files whose new content is not all sealed yet
    upkeep: int = 0  # when the daemon's upkeep last ran
    # While it is not complete: all that happened before `sealed_until` is sealed, but for first imports. Of those
    # that are left, none was written after `imports_written`, and these streams have begun.
    sealed_until: int = 0
    imports_written: int = 0
    importing: tuple[bytes, ...] = ()
    closed: tuple[bytes, ...] = ()  # streams of files that their last writer is known to have closed
    lacks_bystanders: bool = False  # the look at the processes that a loss called for is not sealed yet
    reads_host_log: bool = False  # that keeps a core busy until the log ends


RunRecord = Started | Heartbeat | Stopped
decode_run_record = msgspec.json.Decoder(RunRecord).decode
