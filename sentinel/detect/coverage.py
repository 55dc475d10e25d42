"""Decides whether the host would have seen a call's shell, had there been one. An accusation rests on this."""

from collections import defaultdict
from dataclasses import dataclass

from sentinel.agents.base import Role
from sentinel.agents.registry import agent_of_process
from sentinel.index.claims import Launch, ShellCall
from sentinel.index.host import key_of
from sentinel.index.record import Record
from sentinel.model.clock import DAY, MINUTE, SECOND
from sentinel.model.host import Exec

_START_TO_PROMPT = MINUTE


@dataclass(frozen=True)
class Covered:
    process: Launch
    exec: Exec
    entries: tuple[int, ...]


class Coverage:
    def __init__(self, record: Record) -> None:
        self._record = record
        self._stored: dict[tuple[str, str], set[str]] = {}
        self._learnt: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        self._inferred: dict[tuple[str, str], set[str]] = {}

    def tie(self, call: ShellCall, process: str | None) -> None:
        if process:
            self._learnt[call.agent, call.session].add(process)

    def processes_of(self, call: ShellCall) -> set[str]:
        """The agent processes that are known to have served the call's session."""
        session = (call.agent, call.session)
        if session not in self._stored:
            self._stored[session] = self._record.claims.processes_of(*session) | self._writers(call)
        return self._stored[session] | self._learnt[session]

    def of(self, call: ShellCall) -> Covered | str | None:
        """What covers the call, or why nothing does. None if there is no host evidence for that time at all."""
        claims, lineage = self._record.claims, self._record.lineage
        end = max(call.ended or call.time, call.time)
        if (span_entry := claims.span_over(call.time, end)) is None:
            return None
        keys = self.processes_of(call) | self._started_for(call)
        earlier = [start for start in map(claims.launch, keys) if start and start.time <= call.time]
        if not earlier:
            return "the host evidence does not show this session's agent process start"
        prompts = claims.prompts_of(call.agent, call.session, 0, call.time)
        # A turn that began after a process was last seen may have been served by one that the host never saw.
        alive = [start for start in earlier if lineage.last_sign(start.pid, start.time) >= max(prompts, default=0)]
        if not alive:
            return "the session was continued by a process that the host evidence does not show"
        if any(claims.span_end(start.span) < end for start in alive):
            return "the host evidence has a gap between the start of this session's agent process and this call"
        process = max(alive, key=lambda start: start.time)
        event = lineage.event(process.entry, process.position)
        if not isinstance(event, Exec):
            return "the host evidence for this session's agent process was erased"
        return Covered(process, event, (process.entry, span_entry))

    def _writers(self, call: ShellCall) -> set[str]:
        """The processes that the host saw write this session's transcripts."""
        record, keys = self._record, set()
        for file in record.files_of(call.agent, call.session):
            if file.place.role is Role.TRANSCRIPT:
                touches = record.touches.of(file.path, call.time - DAY, call.time + MINUTE, call.session)
                for pid, time in {touch.pid: touch.time for touch in touches}.items():
                    image = next(record.lineage.images(pid, time), None)
                    if image and agent_of_process(image.exec.exe, image.exec.argv) is file.agent:
                        keys.add(key_of(image.exec))
        return keys

    def _started_for(self, call: ShellCall) -> set[str]:
        """Failing better ties: a process that started in the call's folder just before the session's first prompt."""
        session, claims = (call.agent, call.session), self._record.claims
        if self.processes_of(call):
            return set()
        if session not in self._inferred:
            self._inferred[session] = set()
            for prompt in claims.prompts_of(*session, 0, call.time)[:1]:
                for start in claims.launches_during(prompt - _START_TO_PROMPT, prompt + SECOND, of_agents=True):
                    event = self._record.lineage.event(start.entry, start.position)
                    elsewhere = set(claims.sessions_of(start.key)) or any(
                        start.key in keys for keys in self._learnt.values()
                    )
                    if isinstance(event, Exec) and (start.agent, event.cwd) == (call.agent, call.cwd) and not elsewhere:
                        self._inferred[session].add(start.key)
        return self._inferred[session]
