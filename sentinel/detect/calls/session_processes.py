"""Infers which agent process served which session, since the host knows no session ids."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from sentinel.agents.base import Role
from sentinel.agents.registry import agent_of_process
from sentinel.index.host import key_of
from sentinel.index.record import Record
from sentinel.index.shell_calls import ShellCall
from sentinel.model.clock import MINUTE, SECOND
from sentinel.model.host import Exec
from sentinel.system.number_set import NumberSet

_START_TO_PROMPT = MINUTE
_REMEMBERED = 4096
Session = tuple[str, str]


class SessionProcesses:
    def __init__(self, record: Record) -> None:
        self.learn_the_rest: Callable[[], None] | None = None  # is called before the first answer
        self._record, self._reopened = record, NumberSet()
        self._stored: dict[Session, set[str]] = {}
        self._learnt: defaultdict[Session, set[str]] = defaultdict(set)
        self._serving: set[str] = set()  # every process that was learnt
        self._writers: dict[int, set[str]] = {}
        self._transcripts: dict[Session, list[str]] = {}

    def reopen(self, calls: Iterable[ShellCall]) -> None:
        """Stops using these calls' sealed verdicts as evidence, since the calls are being judged again."""
        for call in calls:
            self._reopened.add(call.number)

    def learn(self, call: ShellCall, process: str | None) -> None:
        if process:
            self._learnt[call.agent, call.session].add(process)
            self._serving.add(process)

    def of(self, call: ShellCall) -> set[str]:
        """Returns the processes that wrote the session's transcript, or started shells that only its calls explain."""
        if self.learn_the_rest:
            self.learn_the_rest()
            self.learn_the_rest = None
        session = (call.agent, call.session)
        if session not in self._stored:
            tied = self._record.claims.ties_of(*session)
            self._stored[session] = {process for number, process in tied if number not in self._reopened}
        if call.number not in self._writers:
            if len(self._writers) >= _REMEMBERED:
                self._writers.clear()
            self._writers[call.number] = self._writers_near(call)
        return self._writers[call.number] | self._stored[session] | self._learnt[session]

    def or_likely(self, call: ShellCall) -> set[str]:
        """Like `of`, but falls back on a process that started in the call's folder just before the first prompt."""
        record, found = self._record, self.of(call)
        for prompt in () if found else record.claims.prompts_of(call.agent, call.session, 0, call.time)[:1]:
            for start in record.claims.launches_during(prompt - _START_TO_PROMPT, prompt + SECOND, of_agents=True):
                event = record.lineage.event(start.entry, start.position)
                busy = start.key in self._serving or record.claims.sessions_of(start.key)
                wrote = record.touches.paths_written_by(start.pid, start.time, call.time + MINUTE)
                if isinstance(event, Exec) and (start.agent, event.cwd) == (call.agent, call.cwd):
                    found |= set() if busy or any(path.endswith(".jsonl") for path in wrote) else {start.key}
        return found

    def _writers_near(self, call: ShellCall) -> set[str]:
        record, session, keys = self._record, (call.agent, call.session), set()
        if session not in self._transcripts:
            files = record.files_of(*session)
            self._transcripts[session] = [file.path for file in files if file.place.role is Role.TRANSCRIPT]
        for path in self._transcripts[session]:
            for touch in {each.pid: each for each in record.touches.near(path, call.time, call.session)}.values():
                image = next(record.images_behind(touch), None)
                if image and (agent := agent_of_process(image.exec.exe, image.exec.argv)) and agent.name == call.agent:
                    keys.add(key_of(image.exec))
        return keys
