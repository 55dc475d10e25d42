"""What a power cut can have taken. Agents sync neither their transcripts nor their memory."""

import re
from functools import cache

from sentinel.index.memory_versions import MAX_READ, Version
from sentinel.index.notices import Notice
from sentinel.index.round import Round
from sentinel.index.schema import FOREVER
from sentinel.model.clock import MINUTE, SECOND

POWER_CUT = "a power cut or a crash of the machine, which took only what was written in the last minute before it"
UNSYNCED = MINUTE  # Linux writes data back after 30 s
SEALED_WITHIN = 10 * SECOND  # by a daemon that is running
_NOT_NULS = re.compile(rb"[^\0]+")


class Unsynced:
    """Tells, for one round, whether a power cut explains a missing call or a change to a memory file."""

    def __init__(self, round: Round) -> None:
        self._record = round.record
        self._cuts = round.record.restarts_without_a_stop()
        self.has_any_grown = cache(round.record.has_any_grown)

    def may_hold_call(self, began: int, due: int) -> bool:
        """Whether the machine went down before a call's record, which was `due` in its transcript, had to be sealed."""
        return any(
            began < min(cut.time, cut.detail.since + UNSYNCED) and cut.detail.since < due + SEALED_WITHIN
            for cut in self._cuts
        )

    def was_unlinked(self, deletion: int, written: int, cut: Notice) -> bool:
        """Whether the folder's ctime shows that a missing file, last `written` at that time, was removed.

        A file system logs changes to names in order. So a cut that took a file's name took all later changes to its
        folder too. After the boot an agent may have changed the folder again, and then a watched file has grown.
        """
        changed, booted = self._record.folder_changed(deletion), self._record.booted_before(cut)
        if booted < cut.detail.since:  # the clock was set back, so the files' times tell nothing
            return False
        return written < changed and (changed < booted or not self.has_any_grown(booted, FOREVER))

    def explains(self, version: Version) -> bool:
        """Whether the first look after a cut found a memory file as it had been within the last minute before it."""
        versions = self._record.versions
        cut = next((each for each in reversed(self._cuts) if each.entry < version.entry), None)
        if not cut or self._record.workplaces.looked(version.entry) >= cut.time or version.size > MAX_READ:
            return False
        if not version.deleted and version.time > cut.detail.since + SEALED_WITHIN:
            return False  # it was changed after the daemon's end
        since, recent, synced = cut.detail.since - UNSYNCED, [], None
        for each in versions.earlier(version):
            if each.entry > cut.entry:
                return False
            if each.modified < since:
                synced = each
                break
            recent.append(each)
        if version.deleted:
            if recent and self.was_unlinked(version.entry, recent[0].modified, cut):
                return False
            # A first version may be new only to Sentinel.
            is_new = synced.deleted if synced else bool(recent) and versions.was_seen_to_appear(recent[-1])
            return is_new or any(each.deleted for each in recent)
        left = versions.content(version)
        if recent and synced and not synced.deleted and left == versions.content(synced):
            return True
        safe = {synced.generation: synced.size} if synced else {}  # where the file was only added to
        written = ((versions.content(each), safe.get(each.generation, 0)) for each in recent if not each.deleted)
        return any(not left[len(whole) :].strip(b"\0") and is_remainder(left, whole, size) for whole, size in written)


def is_remainder(left: bytes, written: bytes, safe: int) -> bool:
    """Whether all of the first `safe` bytes are left, and no byte is there that was not written in that place."""
    pieces = _NOT_NULS.finditer(left, safe, len(written))
    return left[:safe] == written[:safe] and all(written.startswith(each[0], each.start()) for each in pieces)
