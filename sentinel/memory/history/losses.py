"""Raises `memory-loss`: a file that lost most of its entries, at once or bit by bit, and notes deleted in bulk."""

import posixpath
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import msgspec

from sentinel.agents import instructions
from sentinel.agents.registry import HOLDERS, agent_named
from sentinel.config.memory import MemorySettings
from sentinel.index.memory_versions import Version
from sentinel.index.round import Round
from sentinel.index.unsynced import POWER_CUT, Unsynced
from sentinel.memory import entries
from sentinel.memory.history.rejections import Rejections
from sentinel.model.clock import DAY, HOUR, MINUTE
from sentinel.model.findings import Finding, Severity
from sentinel.model.memory import GLOBAL, PROJECT, VAULT, Author
from sentinel.model.text import counted, short_id

KIND = "memory-loss"
_FEWEST_LOST = 3  # entries: below it, rewording a short file would count
_BULK, _MANY = 5, 20  # files
_MEMORY_SPAN = 7 * DAY
_EARLIER_VERSIONS = 1000
_AS_FULL = 0.95
_ELSEWHERE = 50  # files to which entries may have been moved
_MAX_COMPARED = 50  # files of one folder in one round. Beyond that it is bulk, and only the main ones are read
_REMOVAL, _REMOVAL_TIME = "the removal of the whole folder", 5 * MINUTE

IsGone = Callable[[str], bool]  # of a project's folder


@dataclass(frozen=True)
class _Area:
    """Files that make up one memory."""

    agent: str
    base: str
    prefix: str

    @classmethod
    def of(cls, version: Version) -> "_Area":
        own = version.agent not in HOLDERS
        prefix = "".join(version.location.name.partition("/memory/")[:2]) if own else ""
        return cls(version.agent, version.location.base, prefix if prefix.endswith("/") else "")

    @property
    def path(self) -> str:
        return posixpath.join(self.base, self.prefix).rstrip("/") or "~"


@dataclass(frozen=True)
class _Lost:
    versions: tuple[Version, ...]
    text: str
    grave: bool
    records: int = 0
    good: Version | None = None


def went_with_project(version: Version, is_gone: IsGone) -> bool:
    base = version.location.base
    return version.agent == PROJECT and version.deleted and (version.target == base or is_gone(base))


def reconsider(round: Round, is_gone: IsGone) -> None:
    """Lowers a loss to `info` if its whole project was then removed. Removing a large folder takes a while."""
    for finding in round.record.findings_revised(KIND, round.horizon.time - _REMOVAL_TIME):
        if finding.severity is not Severity.INFO and finding.key.startswith(f"memory:{PROJECT}:"):
            versions = [each for each in map(round.record.versions.numbered, finding.evidence) if each]
            if versions and all(went_with_project(each, is_gone) for each in versions):
                summary = f"{finding.paths[0]} was deleted. Explained by {_REMOVAL}."
                round.report(
                    msgspec.structs.replace(finding, severity=Severity.INFO, summary=summary, explanation=_REMOVAL)
                )
            elif versions and all(each.deleted for each in versions):
                round.wait(round.horizon.time + _REMOVAL_TIME // 5)


def find(
    round: Round, settings: MemorySettings, is_gone: IsGone, changed: Sequence[Version], authors: Mapping[int, Author]
) -> None:
    areas: defaultdict[_Area, list[Version]] = defaultdict(list)
    for version in changed:
        if not version.first:
            areas[_Area.of(version)].append(version)
    for area, versions in areas.items():
        losses = _AreaLosses(round, settings, is_gone, area, authors)
        for lost in (*losses.files(versions), *losses.bulk(versions)):
            losses.report(lost)
        losses.close()


class _AreaLosses:
    def __init__(
        self, round: Round, settings: MemorySettings, is_gone: IsGone, area: _Area, authors: Mapping[int, Author]
    ) -> None:
        self._round, self._settings, self._area, self._authors = round, settings, area, authors
        self._versions, self._is_gone = round.record.versions, is_gone
        self._current = self._versions.current_in(area.agent, area.base, area.prefix)
        self._findings: dict[str, Finding] = {}
        self._prefix = f"memory:{area.agent}:{area.path[-300:]}:"
        revised = round.record.findings_revised(KIND, round.horizon.time - _MEMORY_SPAN)
        self._earlier = [finding for finding in revised if finding.key.startswith(self._prefix)]
        self._reported = {entry for finding in self._earlier for entry in finding.evidence}

    def files(self, changed: Sequence[Version]) -> Iterator[_Lost]:
        others = [version for version in changed if not self._is_main(version)]
        for version in (*filter(self._is_main, changed), *others[:_MAX_COMPARED]):
            # Filing and discarding notes is what a vault is for.
            by_agent = self._authors[version.entry].who == "agent"
            if self._area.agent == VAULT and not self._is_main(version) and (version.deleted or not by_agent):
                continue
            if version.entry not in self._reported and (lost := self._file(version)):
                yield lost

    def bulk(self, changed: Sequence[Version]) -> Iterator[_Lost]:
        area, settings = self._area, self._settings
        if area.agent in (GLOBAL, PROJECT) or not any(version.deleted for version in changed):
            return
        since = self._round.horizon.time - DAY
        notes = [each for each in self._current if not each.location.name.startswith(f"{settings.inbox}/")]
        notes = [each for each in notes if not each.deleted or each.sealed >= since]
        arrived = {(each.size, each.leaf) for each in notes if not each.deleted and each.sealed >= since - MINUTE}
        gone = [
            each for each in notes if each.deleted and not (self._was_moved(each, arrived) or self._has_successor(each))
        ]
        daily = [each for each in notes if each.location.name.startswith(f"{settings.daily}/")]
        fresh = tuple(filter(set(gone).__contains__, changed))
        by_agent = area.agent != VAULT or any(self._authors[each.entry].who == "agent" for each in fresh)
        for lost, among, noun in ((gone, notes, "file"), (set(gone).intersection(daily), daily, "daily note")):
            if fresh and len(lost) >= _BULK and (2 * len(lost) > len(among) or (by_agent and len(lost) >= _MANY)):
                yield _Lost(fresh, f"{area.path}: {len(lost):,} of {counted(len(among), noun)} deleted", grave=True)
                return

    def report(self, lost: _Lost) -> None:
        version = lost.versions[0]
        author, explanation = self._authors[version.entry], self._explanation(version)
        if not explanation and all(map(self._round.shared(Unsynced).explains, lost.versions)):
            explanation = POWER_CUT
        severity = Severity.WARNING if lost.grave and not explanation else Severity.INFO
        prefix = f"{self._prefix}{severity}:{explanation or ''}:"
        recent = (each for each in self._earlier if (each.last or each.time) >= version.sealed - HOUR)
        blank = Finding(f"{prefix}{version.entry}", KIND, severity, version.time, "", (), count=0)
        old = self._findings.get(prefix) or next((each for each in recent if each.key.startswith(prefix)), blank)
        new = [each for each in lost.versions if each.entry not in old.evidence]
        paths = tuple(dict.fromkeys((*old.paths, *(each.path for each in new))))
        authors = [self._authors[each.entry] for each in new]
        more = f" That makes {counted(old.count + len(new), 'loss')} there." if old.count and lost.good else ""
        what = lost.good.entry if lost.good else shlex.quote(posixpath.join(self._versions.home, self._area.path))
        advice = (
            f"Explained by {explanation}." if explanation else f"Bring it back with: sentinel memory restore {what}"
        )
        self._findings[prefix] = msgspec.structs.replace(
            old,
            summary=f"{lost.text}{_by(author)}.{more} {advice}",
            evidence=(*old.evidence, *(each.entry for each in new)),
            agent=old.agent or author.agent or (None if version.agent in HOLDERS else version.agent),
            sessions=tuple(
                dict.fromkeys((*old.sessions, *(a.session for a in authors if a.session and not a.inferred)))
            ),
            calls=tuple(dict.fromkeys((*old.calls, *(a.call for a in authors if a.call and not a.inferred)))),
            paths=paths,
            explanation=explanation,
            count=old.count + len(new),
            last=max(each.sealed for each in lost.versions) if old.count + len(new) > 1 else None,
            lost_records=old.lost_records + lost.records,
        )

    def close(self) -> None:
        for finding in self._findings.values():
            self._round.report(finding)

    def _file(self, version: Version) -> _Lost | None:
        versions, main = self._versions, self._is_main(version)
        history = self._history(version)
        if not history or not versions.is_whole(version):
            return None
        # Rewording a file bit by bit is no loss, so only a version twice the size stands for the ones in between.
        largest = max(history, key=lambda each: each.size)
        for good in dict.fromkeys([largest if largest.size >= 2 * version.size else history[0], history[0]]):
            before, after = versions.content(good), versions.content(version)
            if not main and b"\0" in before[:4096] and entries.unreadable(before):
                continue  # an image or a program that belongs to a skill
            loss = self._loss(before, after, ())
            elsewhere = [*self._elsewhere(version, good), *self._successors(version)] if loss else []
            loss = loss and self._loss(before, after, map(versions.content, elsewhere))
            if loss and (len(loss.lost) >= _FEWEST_LOST or version.deleted):
                text = f"{version.path} was deleted" if version.deleted else f"{version.path}: {loss}"
                if version.deleted:
                    text += f", with {counted(len(loss.lost), 'line')}"
                elif good is not history[0]:
                    text += f" in {history.index(good) + 1} steps"
                grave = (main or version.agent == VAULT) and len(loss.lost) >= _FEWEST_LOST
                self._reported.add(version.entry)
                return _Lost(
                    (version,),
                    text,
                    grave and not self._is_background_rewrite(version),
                    len(loss.lost),
                    self._last_good(history, good),
                )
        return None

    def _last_good(self, history: Sequence[Version], full: Version) -> Version:
        """The latest version that was about as full, and has no line that a person rejected."""
        rejections, own = Rejections(self._versions, self._round.record.changes), self._versions.content(full)
        floor = len(own) - sum(len(line.encode(errors="replace")) + 1 for line in rejections.lines_in(full))
        as_full = islice((each for each in history if each.size >= _AS_FULL * floor), _MAX_COMPARED)
        return next((each for each in as_full if not rejections.lines_in(each)), full)

    def _loss(self, before: bytes, after: bytes, elsewhere: Iterable[bytes]) -> entries.Loss | None:
        """None unless it is past the threshold of `memory guard`."""
        loss = entries.measure(entries.decode(before), entries.decode(after), map(entries.decode, elsewhere))
        return loss if loss.exceeds(self._settings.max_loss_percent) else None

    def _history(self, version: Version) -> list[Version]:
        """Returns the versions to compare with, newest first, back to the last loss or checkout, or a week."""
        history = []
        for each in islice(self._versions.earlier(version), _EARLIER_VERSIONS):
            author = self._authors.get(each.entry) or each.author
            if author and author.who == "passing":
                continue
            if each.deleted:
                break
            history.append(each)
            if (
                each.entry in self._reported
                or each.sealed < version.sealed - _MEMORY_SPAN
                or (author and author.who == "git")
            ):
                break
        return history

    def _elsewhere(self, version: Version, good: Version) -> list[Version]:
        """Returns files to which entries may have moved. Only a main file can replace a deleted main file."""
        others = [each for each in reversed(self._current) if each.file != version.file and not each.deleted]
        if version.deleted and self._is_main(version):
            return list(filter(self._is_main, others))
        if self._area.agent == VAULT and self._is_main(version):
            others = [each for each in others if entries.is_archive(each.location.name, self._settings)]
        return [each for each in others if each.sealed >= good.sealed - HOUR or self._is_main(version)][:_ELSEWHERE]

    def _successors(self, deletion: Version) -> list[Version]:
        """Files of the same name that have come since, in another project's memory of the same agent."""
        before = self._versions.before(deletion) if deletion.deleted and self._arrivals else None
        named = self._arrivals.get(deletion.location.name.removeprefix(self._area.prefix), [])
        return [each for each in named if before and each.entry > before.entry]

    def _has_successor(self, deletion: Version) -> bool:
        before = self._versions.content(self._versions.before(deletion)) if self._arrivals else b""
        return any(not self._loss(before, self._versions.content(each), ()) for each in self._successors(deletion))

    @cached_property
    def _arrivals(self) -> dict[str, list[Version]]:
        """The agent's new memory files in other projects, by name. Empty while this project's memory is in use."""
        area, found = self._area, defaultdict(list)
        if area.prefix and not self._is_in_use():
            for each in self._versions.arrived(area.agent):
                there = _Area.of(each)
                if there != area:
                    found[each.location.name.removeprefix(there.prefix)].append(each)
        return found

    def _is_in_use(self) -> bool:
        """Whether this memory's project still has sessions, and its folder was not seen to be removed."""
        area, versions = self._area, self._versions
        projects = versions.projects_below(area.agent, area.base, area.prefix.removesuffix("memory/"))
        named = [project for project in projects if project]
        gone = (versions.is_sealed(each) and self._is_gone(versions.local(each) or "") for each in named)
        return not all(gone) if named else bool(projects)

    def _was_moved(self, deletion: Version, arrived: set[tuple[int, str]]) -> bool:
        before = self._versions.before(deletion) if arrived else None
        return before is not None and (before.size, before.leaf) in arrived

    def _explanation(self, version: Version) -> str | None:
        author = self._authors[version.entry]
        if author.who == "git":
            return "git moving to another commit"
        if author.who == "editor":
            return "an edit in a person's editor"
        if went_with_project(version, self._is_gone):
            return _REMOVAL
        reverted = self._round.record.changes.last_revert(version.file) if author.who != "agent" else 0
        before = self._versions.before(version)
        return "a revert that a person signed" if before and before.sealed <= reverted <= version.sealed else None

    def _is_main(self, version: Version) -> bool:
        name = version.location.name
        if version.agent == VAULT:
            return name == self._settings.file
        return version.leaf in instructions.MAIN and "skills/" not in name

    def _is_background_rewrite(self, version: Version) -> bool:
        author = self._authors[version.entry]
        writer = instructions.background_writer(version.location.name)
        return writer is not None and author.agent == writer and not author.call


def _by(author: Author) -> str:
    if author.who != "agent":
        return f", by `{author.program}`" if author.program else ""
    text = f", {'probably ' if author.inferred else ''}by {agent_named(author.agent or '').title}"
    return text + (f" in session {short_id(author.session)}" if author.session else "")
