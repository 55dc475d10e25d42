"""Receives hooks' reports on a Unix socket.

A client sends the agent's name and a line feed. With it comes the hook's standard input, as a descriptor: the kernel
says who made that socket, and the payload is read from it here, so the client is trusted with nothing. Without a
descriptor the payload follows the name, up to the end of the connection. That is a plugin, or a hook with a pipe.
macOS forgets who made the input once the agent has closed its end. The client is then asked for the hook's two outputs,
whose other ends the agent holds until the hook has ended.
The memory client uses the same socket for its questions, which are handed on.
"""

import os
import selectors
import socket
import stat
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import psutil

from sentinel.model import clock
from sentinel.model.witness import Channel
from sentinel.system.platform import HERE, peer_of
from sentinel.witness.intake import MOST_BYTES, Intake, decoded
from sentinel.witness.listening import Receiver
from sentinel.witness.memory_client import HOOK, TOOL
from sentinel.witness.speakers import Imitation, Sender

_LONGEST_NAME = 64
_MOST_SUBAGENTS, _LONGEST_ID = 4096, 256
_CHUNK = 256 << 10
_MOST_OPEN, _MOST_HELD = 128, 2 * MOST_BYTES
_SECONDS = 10

# Given the connection, the kind of question and what has been read of it. It must not keep the receiver waiting.
MemoryHandler = Callable[[socket.socket, bytes, bytes], None]


@dataclass(eq=False)
class _Call:
    """One run of the client."""

    connection: socket.socket
    source: socket.socket  # from which it is being read
    pid: int
    began: int = field(default_factory=clock.now)
    deadline: float = field(default_factory=lambda: time.monotonic() + _SECONDS)
    channel: Channel = "hook"
    sender: Sender | None = None
    piped: bool = False
    owes_outputs: bool = False
    data: bytearray = field(default_factory=bytearray)

    @property
    def may_be_a_tools(self) -> bool:
        """Whether a tool's shell may have sent this. Such calls have their own limits, so they crowd out no others."""
        return self.piped or not self.sender or self.sender.outer is not None


class HookReceiver(Receiver):
    channel = "hook"

    def __init__(self, listener: socket.socket, intake: Intake, owner: int, answer_memory: MemoryHandler) -> None:
        super().__init__(listener, intake)
        self._owner, self._answer_memory = owner, answer_memory
        self._calls: dict[_Call, None] = {}  # the oldest first
        self._sessions: dict[object, str] = {}  # of subagents

    def _welcome(self, connections: list[socket.socket]) -> None:
        for connection in connections:
            pid, uid = 0, -1
            with suppress(OSError):  # then it is refused
                pid, uid = peer_of(connection)
            if uid != self._owner:
                self._intake.refuse("hook", "another user sent it", pid)
                connection.close()
                continue
            self._calls[call := _Call(connection, connection, pid)] = None
            self._selector.register(connection, selectors.EVENT_READ, partial(self._advance, call))
            self._advance(call)
            if len(self._calls) > _MOST_OPEN:
                # An agent writes at once, so the oldest that has sent nothing is the least likely to be real.
                idle = min(self._calls, key=lambda each: bool(each.data) and not each.may_be_a_tools)
                if idle.data or idle.began > clock.now() - clock.SECOND:
                    self._intake.lose("hook", "flood", since=idle.began)
                self._end(idle)

    def _expire(self) -> float | None:
        while call := next(iter(self._calls), None):
            if (left := call.deadline - time.monotonic()) > 0:
                return left
            call.deadline = 0
            self._advance(call)
        return None

    def _advance(self, call: _Call) -> None:
        if call not in self._calls:
            return None
        try:
            with suppress(BlockingIOError):  # the rest has yet to come
                if call.sender or self._introduce(call):
                    if call.owes_outputs:
                        self._take_outputs(call)
                    self._read(call)
                return self._end(call)
            if not call.deadline:
                self._deliver(call)
                self._end(call)
        except (Imitation, OSError) as error:
            self._intake.turn_away(call.channel, error, call.pid)
            self._end(call)

    def _introduce(self, call: _Call) -> bool:
        """Checks the sender, before anything of the payload is kept. False if there is no report to read."""
        try:
            # Not `recv_fds`, which drops its flags.
            first, extras, _, _ = call.connection.recvmsg(_LONGEST_NAME, socket.CMSG_LEN(4), socket.MSG_DONTWAIT)
        except ConnectionError:
            return False
        given = [number for _, _, data in extras for number in memoryview(data).cast("i")]
        name, _, rest = first.partition(b"\n")
        reporting, senders = self._intake.agents.get(agent := name.decode(errors="replace")), self._intake.senders
        if given:
            self._read_from(call, given)
        elif not first:
            return False
        elif name in (HOOK, TOOL):
            self._answer_memory(call.connection, name, rest)
            return False
        if given and (maker := peer_of(call.source)[0]):
            call.pid = maker
            sender = senders.identify(call.pid)
        elif not call.pid:
            raise ProcessLookupError  # macOS forgets a peer that has gone
        elif given:
            call.piped = True  # unless its outputs say more
            sender = senders.above(call.pid)
            if senders.runs_as_hook(call.pid, sender):
                self._ask_for_outputs(call)
        elif reporting and reporting.in_process:
            call.channel, call.data = "plugin", bytearray(rest)
            sender = senders.identify(call.pid)
        elif reporting and reporting.piped:
            call.piped, call.data = True, bytearray(rest)
            try:
                sender = self._above_a_piped_hook(call, agent)
            except (Imitation, ProcessLookupError):
                if psutil.pid_exists(call.pid) or not (possible := senders.latest(agent)):
                    raise
                # The client gave up waiting, and only its ancestors could have said whose report this is.
                for each in possible:
                    since = self._intake.stalled_since() or call.began - _SECONDS * clock.SECOND
                    self._intake.lose("hook", "late", each, since)
                return False
        else:
            raise Imitation("its input was not a socket that an agent had made")
        # One agent may run the hooks in another's settings. That is honest, and says nothing of the other's sessions.
        call.sender = sender
        return sender.agent == agent

    def _above_a_piped_hook(self, call: _Call, agent: str) -> Sender:
        reporting, senders = self._intake.agents[agent], self._intake.senders
        sender = senders.above(call.pid)
        if reporting.tools_apart and sender.agent == agent:
            # No process can join a session, so nothing that a tool has started is in the agent's.
            if os.getsid(call.pid) != os.getsid(sender.process.pid):
                raise Imitation("its sender was not a hook that the agent had started")
            call.piped = False
        elif reporting.piped_tools and sender.agent == agent and senders.is_in_a_tool(call.pid, sender):
            # The others keep their doubt, since a tool's shell can `exec` the hook's very command.
            raise Imitation("its sender was not a hook that the agent had started")
        return sender

    def _read_from(self, call: _Call, given: list[int]) -> None:
        if len(given) > 1 or not stat.S_ISSOCK(os.fstat(given[0]).st_mode):
            for number in given:
                os.close(number)
            raise Imitation("its input was not a socket that an agent had made")
        self._selector.unregister(call.connection)
        call.source = source = socket.socket(fileno=given[0])
        self._selector.register(source, selectors.EVENT_READ, partial(self._advance, call))
        # A connection to a socket on which the agent listens names the agent too, and anybody can make one.
        with suppress(OSError):  # it is not connected
            is_stream = source.family == socket.AF_UNIX and source.type == socket.SOCK_STREAM
            is_forgotten = not HERE.has_proc and not peer_of(source)[0]
            if is_stream and not source.getsockname() and (is_forgotten or not source.getpeername()):
                return
        raise Imitation("its input was not a socket that an agent had made")

    def _ask_for_outputs(self, call: _Call) -> None:
        """Asks the client for its output descriptors.

        They are not sent unasked, since an agent would wait for them to close while they lay in a queue.
        """
        with suppress(OSError):  # the client has given up
            call.connection.send(b"?", socket.MSG_DONTWAIT)
            self._selector.register(call.connection, selectors.EVENT_READ, self._selector.unregister(call.source).data)
            call.owes_outputs = True

    def _take_outputs(self, call: _Call) -> None:
        """Trusts the hook if the agent made both its output sockets. Raises BlockingIOError until they arrive."""
        extras = []
        with suppress(ConnectionError):  # the client has given up
            extras = call.connection.recvmsg(1, socket.CMSG_LEN(8), socket.MSG_DONTWAIT)[1]
        self._selector.register(call.source, selectors.EVENT_READ, self._selector.unregister(call.connection).data)
        call.owes_outputs = False
        makers = dict(_maker_of(number) for _, _, data in extras for number in memoryview(data).cast("i"))
        call.piped = not call.sender or list(makers.values()) != [call.sender.process.pid] * 2

    def _read(self, call: _Call) -> None:
        """Reads the payload and delivers it. Raises BlockingIOError while more may come."""
        with suppress(ConnectionError):  # the writer has gone, and what it wrote is all there is
            while chunk := call.source.recv(_CHUNK, socket.MSG_DONTWAIT):
                call.data += chunk
                alike = (each for each in self._calls if each.may_be_a_tools == call.may_be_a_tools)
                if len(call.data) > MOST_BYTES or sum(len(each.data) for each in alike) > _MOST_HELD:
                    self._intake.lose(call.channel, "size", call.sender, call.began, piped=call.piped)
                    return
        self._deliver(call)

    def _deliver(self, call: _Call) -> None:
        # A tool's shell may hold a socket that the agent made, such as its output, but the agent writes nothing to it.
        if not (call.sender and call.data):
            raise Imitation("it was empty")
        if (payload := decoded(call.data)) is None:
            since = self._intake.stalled_since() or call.began
            self._intake.lose(call.channel, "garbled", call.sender, since, piped=call.piped)
            return
        reporting = self._intake.agents[call.sender.agent]
        session = payload.get(reporting.session)
        if reporting.parent and isinstance(parent := payload.get(reporting.parent), str):
            session = self._note_subagent(call.sender, str(session), parent)
        self._intake.accept(call.sender, call.channel, session, payload, piped=call.piped)

    def _note_subagent(self, sender: Sender, subagent: str, parent: str) -> str:
        """Returns the session whose transcript has a subagent's calls. The parent may be a subagent too."""
        session = self._sessions.get((sender.key, hash(parent)), parent[:_LONGEST_ID])
        self._sessions[sender.key, hash(subagent)] = session
        if len(self._sessions) > _MOST_SUBAGENTS:
            del self._sessions[next(iter(self._sessions))]
        return session

    def _end(self, call: _Call) -> None:
        del self._calls[call]
        with suppress(KeyError):  # it could not be registered
            self._selector.unregister(call.connection if call.owes_outputs else call.source)
        call.source.close()
        call.connection.close()


def _maker_of(descriptor: int) -> tuple[int, int]:
    """Closes a descriptor. Returns its inode and its peer's pid if it is one of a pair of sockets, or else zeros."""
    if not stat.S_ISSOCK((status := os.fstat(descriptor)).st_mode):
        os.close(descriptor)
        return 0, 0
    with socket.socket(fileno=descriptor) as given, suppress(OSError):  # it is not connected
        if given.family == socket.AF_UNIX and not (given.getsockname() or given.getpeername()):
            return status.st_ino, peer_of(given)[0]
    return 0, 0
