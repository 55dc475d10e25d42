"""Tells what a power cut took from a file from what somebody removed.

Agents do not sync their transcripts, and Sentinel does sync its ledger. So after a cut, a file can lack bytes that
are sealed: it is shorter, has NULs in their place, is an earlier version again, or is not there at all.
"""

from collections.abc import Iterable

from sentinel.index.files import File
from sentinel.index.notices import Notice, What
from sentinel.index.round import Round
from sentinel.index.unsynced import SEALED_WITHIN, UNSYNCED, Unsynced, is_remainder
from sentinel.model.files import NULS, Gap

_LARGEST, _MOST_VERSIONS = 256 << 20, 100


class PowerCuts:
    def __init__(self, round: Round) -> None:
        self._record = round.record
        self._restarts = round.record.restarts_without_a_stop()
        self._unsynced = round.shared(Unsynced)

    def explains(self, file: File, notice: Notice, last_intact: int) -> bool:
        """Explains a loss by a power cut, but only if the first look after the restart has found it."""
        cut = next((each for each in reversed(self._restarts) if each.entry < notice.entry), None)
        if not cut or last_intact >= cut.time or notice.detail.grown < (since := cut.detail.since - UNSYNCED):
            return False
        generations, deleted = file.history.generations, notice.what is What.DELETED
        compared = (notice.generation, min(notice.generation + 1, file.last))
        if max(generations[number - 1].size for number in compared) > _LARGEST:
            return False
        if self._outlived_daemon(file, notice, cut):
            return False
        if deleted and self._unsynced.was_unlinked(notice.entry, notice.detail.grown, cut):
            return False
        left = b"" if deleted else _joined(self._record.chunks(file, notice.generation + 1))
        synced = self._record.sealed_before(file, since)
        earliest = max((look.generation for look in self._record.looks(file, since) if look.time < since), default=1)
        for number in range(notice.generation, max(earliest - 1, notice.generation - _MOST_VERSIONS), -1):
            safe = position = 0
            for offset, length in generations[number - 1].ranges:
                safe = position + min(length, synced - offset) if offset != NULS and offset < synced else safe
                position += length
            if is_remainder(left, _joined(self._record.chunks(file, number)), safe):
                return True
        return False

    def _outlived_daemon(self, file: File, notice: Notice, cut: Notice) -> bool:
        """Whether files went on changing after the daemon's end. Then it was killed, and the machine ran on."""
        ended, booted = cut.detail.since + SEALED_WITHIN, self._record.booted_before(cut)
        if booted < cut.detail.since:  # the clock was set back, so the files' times tell nothing
            return False
        size = file.history.generations[notice.generation - 1].size
        looks = self._record.looks(file, cut.detail.since - UNSYNCED)
        look = next((each for each in looks if each.generation > notice.generation), None)
        # An agent may append to a damaged file after the boot, and before Sentinel has started.
        is_changed = look and look.changed > ended and (look.changed < booted or look.size <= size)
        return bool(is_changed) or self._unsynced.has_any_grown(ended, booted)


def _joined(chunks: Iterable[bytes]) -> bytes:
    return b"".join(bytes(len(chunk)) if isinstance(chunk, Gap) else chunk for chunk in chunks)
