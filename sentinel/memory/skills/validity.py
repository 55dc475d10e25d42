"""Whether an approved skill may still be served, and what became of it. This is asked anew for every delivery."""

import posixpath
from collections.abc import Iterator

from sentinel.config.skills import SkillSettings
from sentinel.index.session_steps import Work
from sentinel.memory.records import Offer, RecipientView
from sentinel.memory.skills import present_code, ranking
from sentinel.memory.skills.decisions import Approval, SkillDecisions
from sentinel.memory.skills.lesson_cache import LessonCache
from sentinel.memory.skills.lessons import Lesson
from sentinel.model.calls import ACCUSED
from sentinel.model.clock import DAY, rfc3339
from sentinel.model.skills import Skill
from sentinel.model.text import counted, short_id


class ApprovedSkills:
    def __init__(
        self, work: Work, lessons: LessonCache, decisions: SkillDecisions, settings: SkillSettings, now: int
    ) -> None:
        self.work, self.lessons, self.decisions, self.settings, self._now = work, lessons, decisions, settings, now

    def offers(self, folder: str, text: str | None, session: str | None) -> Iterator[Offer]:
        """Yields a folder's skills; with `text`, the best that fit the budget. A session gets each skill once."""
        top, repository = self.lessons.locate(folder, None)
        approvals = {
            skill: approval
            for skill, approval in self.decisions.approvals.items()
            if skill not in self.decisions.retired and approval.skill.repository.is_same(repository)
        }
        skills = [approval.skill for approval in approvals.values()]
        room = self.settings.budget
        for skill in skills if text is None else ranking.ranked(skills, text, unasked=session is not None):
            approval = approvals[skill.id]
            had = session and any(
                (each.delivery.session, each.delivery.approval) == (session, approval.entry)
                for each in self.decisions.deliveries
            )
            fits = not had and (text is None or len(skill.guidance) <= room)
            if fits and not any(self.suspensions(approval)) and not self.is_in_code(skill, top):
                room -= len(skill.guidance) + 2
                yield Offer(skill.id, approval.entry, skill.guidance, skill.paths)

    def is_in_code(self, skill: Skill, top: str) -> bool:
        """Whether that working tree has the fix, as any of its sessions wrote it."""
        lessons = (self.lessons.lesson((each.agent, each.session)) for each in skill.support if skill.paths)
        return any(present_code.has_fix(top, self.work.owner, each, skill.paths) for each in lessons)

    def suspensions(self, approval: Approval) -> Iterator[str]:
        yield from (f"{name} was unpinned" for name in approval.unpinned)
        if self._now - approval.time >= self.settings.days * DAY:
            yield f"it was approved {counted((self._now - approval.time) // DAY, 'day')} ago"
        for each in approval.skill.support:
            name, verdict = short_id(each.session), self.work.verdict(each.agent, each.session, each.call)
            if (finding := self.work.alarm((each.agent, each.session))) is not None:
                yield f"session {name}, which it rests on, has the critical finding {finding}"
            elif verdict in ACCUSED:
                yield f"the host contradicts the test run of session {name}"
            elif verdict is None:
                yield f"the record of session {name}, which it rests on, was erased or has expired"
        for lesson in self._users(approval.skill, approval.time):
            if _failed_with(approval.skill, lesson) and lesson.failed > approval.time:
                yield f"session {short_id(lesson.session)} used it, and its tests failed"

    def recipients(self, skill: str) -> list[RecipientView]:
        approvals = [each for each in self.decisions.history.values() if each.skill.id == skill]
        if not approvals:
            return []
        sealed = [each for each in self.decisions.deliveries if each.skill == skill]
        lessons = {lesson.session: lesson for each in approvals for lesson in self._users(each.skill, each.time)}
        for each in sealed:
            keys = self.work.named(each.delivery.session or "")
            lessons |= {key[1]: self.lessons.lesson(key) for key in keys}

        def fate(lesson: Lesson | None) -> dict[str, bool]:
            return {
                "in_transcript": bool(lesson and skill in lesson.shown),
                "in_code": bool(lesson and any(_applied(each.skill, lesson) for each in approvals)),
                "failed": bool(lesson and any(_failed_with(each.skill, lesson) for each in approvals)),
            }

        views = [
            RecipientView(
                session=(delivery := each.delivery).session,
                channel=delivery.channel,
                time=rfc3339(each.time),
                folder=delivery.folder,
                **fate(lessons.get(delivery.session or "")),
            )
            for each in sealed
        ]
        others = lessons.keys() - {view.session for view in views}
        return views + [
            RecipientView(
                session=session, channel=None, time=None, folder=lessons[session].top, **fate(lessons[session])
            )
            for session in sorted(others)
        ]

    def _users(self, skill: Skill, since: int) -> Iterator[Lesson]:
        """Yields the lessons of the sessions that received the skill in any way, and then touched its files."""
        sent = {each.delivery.session for each in self.decisions.deliveries if each.skill == skill.id}
        for key in self.work.touching(map(posixpath.basename, skill.paths), since):
            if skill.id in (lesson := self.lessons.lesson(key)).shown or key[1] in sent:
                yield lesson


def _applied(skill: Skill, lesson: Lesson) -> bool:
    """Whether a session applied the skill. For a skill with no added code, changing its files counts."""
    if not skill.paths:
        return False
    added = {(each.path, each.key) for each in lesson.statements if each.sign == "+"}
    return added.issuperset(skill.added) and lesson.paths.issuperset(path for path in skill.paths if not skill.added)


def _failed_with(skill: Skill, lesson: Lesson) -> bool:
    """Whether a session that applied the skill ended with failing tests, or had to take a line of it back."""
    ended = lesson.failure is not None and _applied(skill, lesson)
    ended |= bool(skill.added) and set(lesson.broken).issuperset(skill.added)
    return ended or any((each.path, each.key) in skill.added for each in lesson.attempts)
