"""Host logs of any format, told apart by their content."""

from collections.abc import Callable, Sequence
from pathlib import Path

from sentinel.host.audit import log as audit
from sentinel.host.audit.coverage import SOURCE as AUDIT
from sentinel.host.eslogger import log as eslogger
from sentinel.host.eslogger.messages import SOURCE as ESLOGGER
from sentinel.model.entries import Draft
from sentinel.model.host import Span


class HostLogs:
    """Reads host logs a step at a time. Raises SentinelError for a path that is no host log."""

    def __init__(
        self, paths: Sequence[Path], uid: int, known: Sequence[Span], folders: Sequence[str] = (), *, follow: bool
    ) -> None:
        """eslogger logs every file, so only changes are kept whose path has one of `folders` in it."""

        def is_watched(path: str) -> bool:
            return any(f"/{folder.strip('/')}/" in path + "/" for folder in folders)

        macos, linux = _by_format(paths)
        self.sources = tuple(source for source, logs in ((AUDIT, linux), (ESLOGGER, macos)) if logs)
        self._logs: list[audit.AuditLog | eslogger.EsloggerLog] = []
        self._logs += [audit.AuditLog(linux, uid, known, follow=follow)] if linux else []
        self._logs += [eslogger.EsloggerLog(path, uid, known, is_watched, follow=follow) for path in macos]

    @property
    def behind(self) -> bool:
        return any(log.behind for log in self._logs)

    @property
    def due(self) -> float | None:
        return min((due for log in self._logs if (due := log.due) is not None), default=None)

    @property
    def problems(self) -> list[str]:
        return [problem for log in self._logs for problem in log.problems]

    def step(self) -> list[Draft]:
        return [each for log in self._logs for each in log.step()]

    def close(self) -> list[Draft]:
        return [each for log in self._logs for each in log.close()]


def users_who_ran(paths: Sequence[Path], wanted: Callable[[str, Sequence[str]], bool]) -> set[int]:
    macos, linux = _by_format(paths)
    users = audit.users_who_ran(linux, wanted) if linux else set()
    return users.union(*(eslogger.users_who_ran(path, wanted) for path in macos))


def _by_format(paths: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    macos = list({path.resolve(): path for path in paths if eslogger.is_eslogger(path)}.values())
    return macos, [path for path in paths if not eslogger.is_eslogger(path)]
