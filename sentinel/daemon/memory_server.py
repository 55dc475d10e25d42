"""Answers the memory client: the prompt hook and the MCP server that `connect` registers.

Most prompts match no approved memory, which a thread finds out from its cache of approvals. All other requests go to
a child process, which reads the ledger again. So the cache alone can never cause anything to be served.
"""

import socket
import subprocess
import threading
from collections.abc import Iterator
from contextlib import closing, suppress

import msgspec

from sentinel.ledger.operators import signed_actions
from sentinel.ledger.reader import Reader
from sentinel.memory.records import Prompt
from sentinel.model.errors import SentinelError
from sentinel.model.memory import Approve, Reject
from sentinel.model.skills import ApproveSkill, RetireSkill, Skill
from sentinel.model.text import text_of
from sentinel.scope.plan import Options, Plan
from sentinel.system.children import Children
from sentinel.witness.intake import decoded
from sentinel.witness.memory_client import ANSWER_SECONDS, HOOK, MOST_BYTES

_CLIENTS, _PROCESSES = 16, 4
_READING_SECONDS = 2
_REMEMBERED_SESSIONS = 256


class MemoryServer:
    def __init__(self, options: Options, plan: Plan, children: Children) -> None:
        self._options, self._plan, self._children = options, plan, children
        self._clients, self._processes = threading.Semaphore(_CLIENTS), threading.Semaphore(_PROCESSES)
        self._lock, self._upto = threading.Lock(), 0
        self._entries: dict[int, tuple[int, Approve]] = {}  # by id, each after the entry that approved it
        self._skills: dict[str, tuple[int, Skill]] = {}
        self._settled: dict[str, set[int]] = {}  # by session, the approvals that it has had or cannot have

    def take(self, connection: socket.socket, kind: bytes, start: bytes) -> None:
        """Serves a client on a new thread, unless too many are active. `start` is the request as read so far."""
        if self._clients.acquire(blocking=False):
            try:
                threading.Thread(target=self._serve, args=(connection.dup(), kind, start), daemon=True).start()
            except (RuntimeError, OSError):  # no thread or descriptor to be had
                self._clients.release()

    def _serve(self, connection: socket.socket, kind: bytes, start: bytes) -> None:
        try:
            with connection, suppress(OSError, SentinelError, msgspec.DecodeError, subprocess.TimeoutExpired):
                connection.settimeout(_READING_SECONDS)
                with connection.makefile("rb") as given:
                    question = decoded(start + given.read(MOST_BYTES))
                connection.sendall(b" ")  # which fails if the client has given up, so nothing is sealed for it
                if kind == HOOK:
                    connection.sendall(self._for_prompt(msgspec.convert(question, Prompt)))
                else:
                    connection.sendall(self._answer(kind, question)[0])
        finally:
            self._clients.release()

    def _for_prompt(self, prompt: Prompt) -> bytes:
        with self._lock:
            settled = self._settled[prompt.session] = self._settled.pop(prompt.session, set())
            if len(self._settled) > _REMEMBERED_SESSIONS:
                del self._settled[next(iter(self._settled))]
            self._read_on()
        if not (candidates := set(self._candidates(prompt)) - settled):
            return b""
        answer, delivered = self._answer(HOOK, prompt)
        settled.update(delivered or candidates)
        return answer

    def _read_on(self) -> None:
        with closing(Reader.open(self._options.store.path)) as ledger:
            size, entries, skills = ledger.size(), dict(self._entries), dict(self._skills)
            for entry, action in signed_actions(ledger, self._upto, size):
                match action:
                    case Approve():
                        entries[action.id] = entry.number, action
                    case Reject():
                        entries.pop(action.id, None)
                    case ApproveSkill():
                        skills[action.skill.id] = entry.number, action.skill
                    case RetireSkill():
                        skills.pop(action.id, None)
        self._upto, self._entries, self._skills = size, entries, skills  # replaced whole, since other threads read them

    def _candidates(self, prompt: Prompt) -> Iterator[int]:
        if not (self._entries or self._skills):
            return
        # Only now, since the sealing process keeps what it loads, and many stores have no approval.
        from sentinel.memory.review import relevance
        from sentinel.memory.skills import ranking
        from sentinel.memory.skills.repositories import locate

        here, home, skills = locate(prompt.cwd, self._plan.owner)[1], text_of(self._plan.home), self._skills
        entries = [each for each in self._entries.values() if relevance.belongs(each[1].project, here, home)]
        yield from (entries[at][0] for at in relevance.bearing([each.served for _, each in entries], prompt.prompt))
        own = [skill for _, skill in skills.values() if skill.repository.is_same(here)]
        yield from (skills[skill.id][0] for skill in ranking.ranked(own, prompt.prompt, unasked=True))

    def _answer(self, kind: bytes, question: object) -> tuple[bytes, list[int]]:
        """Runs the request in a child process, and returns the reply and the approvals that it delivers."""
        if not self._processes.acquire(timeout=ANSWER_SECONDS[kind] / 2):
            raise SentinelError("Too many requests at once.")
        try:
            job = self._options.store, self._options.settings, question
            child = self._children.start("sentinel.daemon.memory_process", job=job, stdout=subprocess.PIPE)
            try:
                output, _ = child.communicate(timeout=ANSWER_SECONDS[kind])
            finally:
                child.end()
            return msgspec.msgpack.decode(output, type=tuple[bytes, list[int]])
        finally:
            self._processes.release()
