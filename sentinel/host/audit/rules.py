"""Judges whether a change to the audit configuration changes what is recorded about processes."""

from enum import IntEnum

from sentinel.host.audit.records import NO_KEY, Call, parse_fields
from sentinel.host.audit.syscalls import PROCESS_FAMILIES

_MAX_KEYS = 1024


class Effect(IntEnum):
    NONE = 0
    CHANGE = 1  # the record was whole up to this moment
    LOSS = 2  # records were lost at some earlier time


class Rules:
    """A rule's record gives its key and not its text, so a key is known only by the events that carry it."""

    def __init__(self) -> None:
        self._process_keys: set[bytes] = set()
        self._file_keys: set[bytes] = set()

    def observe(self, call: Call) -> None:
        if call.syscall.family in PROCESS_FAMILIES:
            if len(self._process_keys) <= _MAX_KEYS:
                self._process_keys.add(call.key)
        elif call.items and len(self._file_keys) < _MAX_KEYS:
            self._file_keys.add(call.key)

    def effect(self, change: bytes) -> Effect:
        fields = parse_fields(change)
        if fields.get(b"res") == b"0":  # refused
            return Effect.NONE
        operation, old = fields.get(b"op", b"").strip(b'"'), fields.get(b"old")
        if b"lost" in fields:
            return Effect.NONE if old == b"0" == fields[b"lost"] else Effect.LOSS
        if operation.startswith((b"remove", b"autoremove")):
            return Effect.NONE if self._only_watched_files(fields) else Effect.CHANGE
        if b"audit_enabled" in fields:
            return Effect.CHANGE if b"0" in (fields[b"audit_enabled"], old) else Effect.NONE
        # A new rule may be a `never` rule, whatever its key. A record with no result is damaged, and may be anything.
        changed = operation.startswith(b"add") or b"audit_pid" in fields or b"res" not in fields
        return Effect.CHANGE if changed else Effect.NONE

    def _only_watched_files(self, fields: dict[bytes, bytes]) -> bool:
        """The kernel itself removes a rule when its folder is deleted, and then names the folder."""
        key = fields.get(b"key", NO_KEY)
        if key == NO_KEY or key in self._process_keys or not 0 < len(self._process_keys) <= _MAX_KEYS:
            return False
        return key in self._file_keys or b"dir" in fields
