"""Answers the requests that read skills."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import msgspec

from sentinel.api.requests import Offers, Queue, SkillQuery, Skills, Sources, Unlearned
from sentinel.config.skills import SkillSettings
from sentinel.index.session_steps import Key, Work
from sentinel.ledger.reader import Reader
from sentinel.memory.skills.decisions import SkillDecisions
from sentinel.memory.skills.lesson_cache import LessonCache
from sentinel.memory.skills.lessons import SKILL_ID
from sentinel.memory.skills.library import Library
from sentinel.memory.skills.proof import Policy
from sentinel.memory.skills.validity import ApprovedSkills
from sentinel.model import clock


def answer(
    query: SkillQuery | Queue, store: Path, ledger: Reader, index: Callable[[], sqlite3.Connection]
) -> Iterator[Any]:
    if isinstance(query, Queue) and query.ids and not any(SKILL_ID.fullmatch(each) for each in query.ids):
        return
    if isinstance(query, Offers) and not SkillDecisions(ledger).approvals:
        return
    with approved_skills(store, ledger, index(), msgspec.json.decode(query.settings, type=SkillSettings)) as approved:
        match query:
            case Offers():
                yield from approved.offers(query.folder, query.text, query.session)
            case Skills():
                yield from library_of(approved).skills()
            case Queue():
                from sentinel.memory.review.queue import skill_item

                for item in map(skill_item, library_of(approved).skills()):
                    listed = item.state == "pending" or (query.everything and item.state != "candidate")
                    if item.id in query.ids if query.ids else listed:
                        yield item
            case Unlearned():
                yield from library_of(approved).unlearned()
            case Sources():
                yield from library_of(approved).sources()


@contextmanager
def approved_skills(
    store: Path, ledger: Reader, db: sqlite3.Connection, settings: SkillSettings
) -> Iterator[ApprovedSkills]:
    work = Work(db, ledger)
    with closing(lessons_of(store, ledger, db, work)) as lessons:
        yield ApprovedSkills(work, lessons, SkillDecisions(ledger), settings, clock.now())


def lessons_of(store: Path, ledger: Reader, db: sqlite3.Connection, work: Work) -> LessonCache:
    def host(key: Key, call: str, argv: Sequence[str]) -> tuple[int, int] | None:
        if not work.confirms_calls:
            return None
        from sentinel.detect.claims.detector import host_status  # a hook seldom learns, and loads no detector
        from sentinel.index.record import Record

        record = Record(db, ledger)
        act = record.reports.confirmed(*key, call)
        return host_status(record, act, argv) if act else None

    return LessonCache(store, work, host)


def library_of(approved: ApprovedSkills, *, bound: bool = True) -> Library:
    from sentinel.redaction.redactor import redact  # a hook has no use for its patterns

    return Library(approved, Policy(approved.settings, lambda text: redact(text) != text), bound=bound)
