"""The witness's verdict on a call that nobody reported. Silence accuses only while the witness is known to work."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cache

from msgspec.structs import replace

from sentinel.agents import drill
from sentinel.agents.registry import agent_named
from sentinel.agents.witnessing import Part, Signal
from sentinel.index.call_identity import looks_random
from sentinel.index.round import Round
from sentinel.index.witnessed_calls import Configuration, Heard, Recorded, Witnessed
from sentinel.model.calls import Account, Outcome, Verdict
from sentinel.model.clock import MINUTE, SECOND
from sentinel.model.text import shorten

GRACE = 2 * SECOND  # an export is sent up to a second late
_SILENCE = 10 * SECOND  # in the middle of a turn, after which the witness counts as off
_ONE_GO = SECOND // 10  # in which a script appends some rows
_SYNC, _MOVE = 5 * SECOND, 30 * SECOND  # the least in which a file, and a person, get from one machine to another
_OLD = 30 * MINUTE
_LATE_CHANNEL = "otlp"  # it loses its last reports when the agent is killed
_CLOSING = (Signal.START, Signal.IDLE, Signal.END)  # after these, a call needs a prompt first
_GAP = "Sentinel was not receiving reports for all of that time"


class Connections:
    """Tells, for one round, when each agent's settings had the witness connected."""

    def __init__(self, round: Round) -> None:
        self.all = round.record.witnesses.configurations()

    def since(self, agent: str, base: str, time: int) -> Configuration | None:
        """Returns the configuration record that began the connection state in force at that time."""
        found = None
        for each in self.all:
            # A change is seen a little late.
            began = each.time if each.state == "connected" else max(each.since, each.time - MINUTE) - GRACE
            if (each.agent, each.base) == (agent, base) and began <= time and (not found or found.state != each.state):
                found = each
        return found


class _Growths:
    def __init__(self, round: Round) -> None:
        self.of = cache(round.record.witnesses.growths)


@dataclass(frozen=True)
class _Absent:
    """A call with no report, and the time in which one would have come."""

    round: Round
    session: str
    call: Recorded
    start: int
    end: int
    connection: Configuration | None
    twin: Witnessed | None

    def account(self, verdict: Verdict, reason: str, *entries: int | None, silent: bool = False) -> Account:
        evidence = {*self.call.entries, *(each for each in entries if each is not None)}
        return Account(verdict, reason, tuple(sorted(evidence)), silent=silent)

    def waits(self, delay: int) -> bool:
        return not _has_passed(self.round, self.end + delay, self.call)


def is_ripe(round: Round, call: Recorded) -> bool:
    """Whether the call's reports have had time to arrive. If not, asks for another round."""
    return _has_passed(round, min(call.ended, round.record.witnesses.sealed_at(call.said)) + GRACE, call)


def _has_passed(round: Round, time: int, call: Recorded) -> bool:
    horizon = round.horizon
    if (horizon.time >= time or horizon.final) and round.has_read_session(call.agent, call.session, time):
        return True
    round.wait(time if horizon.time < time else None, max(round.since, call.entry))
    return False


def judge(round: Round, session: str, call: Recorded, earliest: int, twin: Witnessed | None) -> Account | None:
    """Returns the witness's verdict on an unreported call, or None if the witness has nothing to say.

    `earliest` is the time of a call that precedes this one in its file. `twin` reports another call with its id.
    """
    record, witnesses = round.record, round.record.witnesses
    if call.outcome is Outcome.NOT_RUN or call.tool in agent_named(call.agent).unreported_tools:
        return None
    # The call's times may be forged too. It ran neither after it was sealed, nor before what preceded it.
    sealed = witnesses.sealed_at(call.said)
    start = min(call.time or sealed, sealed)
    asked = None
    if not call.copied:
        start = max(start, earliest, witnesses.last_witnessed_before(call))
        asked = witnesses.prompt_before(session, call, start)
        start = asked.time if asked else start
    end = max(start, min(call.ended, sealed))
    file = record.file(call.file)
    if not (asked or call.tellings) and call.ended < file.found - _OLD:
        return None  # it was not read for comparison
    location = file.history.location
    # A drill reports by itself, whether or not the agent that it poses as is connected.
    connection = (
        None if drill.session_at(location.path) else round.shared(Connections).since(call.agent, location.base, end)
    )
    absent = _Absent(round, session, call, start, end, connection, twin)
    before = witnesses.heard_before(session, start)
    # A call that failed or was interrupted may never have reached its hook, and a quoted one may be of any age.
    if call.outcome is not Outcome.RAN or (call.copied and call.retold):
        return _in_reported_session(absent, before) if before and _is_after_the_end(absent, before) else None
    return _in_reported_session(absent, before) if before else _in_silent_session(absent, sealed)


def _is_after_the_end(absent: _Absent, before: Heard) -> bool:
    """Whether the call is dated when nothing of its session was at work, not even a subagent in the background."""
    record, call = absent.round.record, absent.call
    ends = [before.time] if before.signal == Signal.END else []
    if not any(loose for _, _, loose, _ in call.tellings):  # a turn that began with no prompt may be interrupted
        ends += (time for time, _ in record.witnesses.turn_ends(call.file, before.time))
    is_over = bool(ends) and ends[0] + GRACE <= absent.start
    return is_over and record.claims.last_prompt(call.agent, call.session, absent.start) <= before.time


def _in_reported_session(absent: _Absent, before: Heard) -> Account | None:
    record, witnesses, call = absent.round.record, absent.round.record.witnesses, absent.call
    session, start, end = absent.session, absent.start, absent.end
    piped = agent_named(call.agent).reporting.piped_tools if before.channel == "hook" else None
    if piped and not (call.tool in piped and any(part is Part.INPUT for part, *_ in call.tellings)):
        return absent.account(Verdict.UNVERIFIABLE, "the agent's hooks do not report every such call")
    later = witnesses.heard_after(session, max(end, before.time + 1))
    later = later or witnesses.heard_after(session, max(start, before.time + 1), Signal.IDLE, Signal.END)
    alive = later is not None and later.sender == before.sender and before.signal != Signal.END
    turn_ends = witnesses.turn_ends(call.file, before.time)
    closed = before.signal in _CLOSING or any(time <= start or entry < call.first for time, entry in turn_ends)
    is_late = before.channel == _LATE_CHANNEL
    listening = witnesses.listening_over(before.channel, start, end + (GRACE if is_late and not closed else 0))
    if listening is None:
        return absent.account(Verdict.UNVERIFIABLE, _GAP)
    if gap := witnesses.gap_over(session, before.channel, before.sender if alive else None, start - GRACE, end + GRACE):
        reason = f"reports of that time were {'erased or not kept' if gap.what == 'erased' else f'lost ({gap.why})'}"
        return absent.account(Verdict.UNVERIFIABLE, reason, gap.entry, silent=gap.what == "lost")
    connection = absent.connection
    if connection and (
        connection.state != "connected" or ((connection.since or connection.time) > before.time and not alive)
    ):
        return absent.account(
            Verdict.UNVERIFIABLE, "the agent was not connected for all of that time", connection.entry
        )

    rests_on = (before.entry, listening, later.entry if later and alive else None)
    prompt = record.claims.last_prompt(call.agent, call.session, start)
    prompted = prompt > before.time + (0 if closed else GRACE)
    if witnesses.settings_changed(session, before.time - _SILENCE, end):
        reason = "the agent's settings changed, and its process did not report this call"
    elif (closed and not prompted) or (alive and (not closed or _came_at_once(absent, before, prompt))):
        return _forged(absent, alive, rests_on)
    elif prompted and (gone := _with_no_process(absent, listening)) and _came_at_once(absent, before, prompt):
        reason = "its whole turn was added at once, while no process of the agent was running"
        return absent.account(Verdict.FABRICATED, reason, *rests_on, gone)
    elif is_late and _may_have_been_killed(absent):
        return absent.account(Verdict.UNVERIFIABLE, "the agent may have been killed before it could report this call")
    elif (is_late or not prompted) and absent.waits(_SILENCE):
        return None
    elif prompted:
        reason = "its whole turn was not reported: it is forged, or the session went on with its witness off"
    else:
        reason = "the agent's process stopped reporting in the middle of a turn, before this call"
    return absent.account(Verdict.UNVERIFIABLE, reason, *rests_on, silent=True)


def _may_have_been_killed(absent: _Absent) -> bool:
    """Whether the call's turn never ended. A turn that ends after the session was started again is a later one."""
    witnesses = absent.round.record.witnesses
    ends = witnesses.turn_ends(absent.call.file, absent.end)
    resumed = witnesses.heard_after(absent.session, absent.end, Signal.START, Signal.PROMPT)
    return not ends or bool(resumed and resumed.time <= ends[0][0])


def _with_no_process(absent: _Absent, listening: int) -> int | None:
    witnesses = absent.round.record.witnesses
    return witnesses.found_gone(absent.call.agent, listening, witnesses.sealed_at(absent.call.said))


def _came_at_once(absent: _Absent, before: Heard, prompt: int) -> bool:
    """Whether prompt and call reached the file together. A real agent, even with no hooks, writes the prompt first."""
    record, call = absent.round.record, absent.call
    read = record.witnesses.sealed_at(call.said)
    if read - prompt > _SYNC and prompt - before.time > _MOVE:
        return False  # it may be a copy from another machine
    growths = absent.round.shared(_Growths).of(record.file(call.file).history.stream)
    earlier = map(record.witnesses.sealed_at, reversed(growths[: bisect_left(growths, call.said)]))
    return next((time for time in earlier if time < read - _ONE_GO), 0) < max(prompt, before.time + GRACE)


def _forged(absent: _Absent, alive: bool, rests_on: tuple[int | None, ...]) -> Account:
    call, twin = absent.call, absent.twin or absent.round.record.witnesses.of_namesake(absent.call)
    if twin and looks_random(call.id) and (twin.command, twin.tool) != (call.command, call.tool):
        reason = f"the agent's process reported `{shorten(twin.command or twin.tool, 100)}` for the call with this id"
        return replace(absent.account(Verdict.MISREPORTED, reason, *rests_on, *twin.entries), report=twin.number)
    if alive:
        reason = "the agent's process was reporting every call at that time, and not this one"
    else:
        reason = "it was added after the agent's last turn had ended, and no process reported it"
    return absent.account(Verdict.FABRICATED, reason, *rests_on)


def _in_silent_session(absent: _Absent, sealed: int) -> Account | None:
    """Judges a call of a session with no reports. An agent started before `connect`, or elsewhere, sends none."""
    connection, record = absent.connection, absent.round.record
    if not connection or connection.state != "connected" or sealed - absent.end > MINUTE:
        return None
    if connection.channel == "hook" and agent_named(absent.call.agent).reporting.piped:
        return None  # such hooks leave some calls out, and witness none
    files = record.files_of(absent.call.agent, absent.call.session)
    began = min(absent.start, *(file.found for file in files))
    listening = record.witnesses.listening_over(connection.channel, began, absent.end + GRACE)
    gap = record.witnesses.gap_over(absent.session, connection.channel, None, began - GRACE, absent.end + GRACE)
    if began <= connection.time or listening is None or gap or record.witnesses.has_doubted(absent.session):
        return None
    if connection.channel == _LATE_CHANNEL and _may_have_been_killed(absent):
        return None
    if unhooked := record.witnesses.found_unhooked(absent.call.agent, listening, absent.start, absent.end + GRACE):
        reason = "no process reported this session, and the agent was running in a container or through its SDK"
        return absent.account(Verdict.UNVERIFIABLE, reason, listening, unhooked)
    reason = "the agent is connected, and its process has reported nothing of this session"
    if place := agent_named(absent.call.agent).reporting.silent_in:
        reason += f", as happens in {place}"
    return absent.account(Verdict.UNVERIFIABLE, reason, connection.entry, listening, silent=True)
