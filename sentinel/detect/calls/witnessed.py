"""Compares each call in a transcript with what its agent's own process reported of it."""

from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

from msgspec.structs import replace

from sentinel.agents.registry import agent_named
from sentinel.agents.witnessing import Part, fingerprint
from sentinel.detect.calls import unreported, witness_findings
from sentinel.detect.calls.accounts import Accounts
from sentinel.index.call_identity import MAX_TEXT, looks_random
from sentinel.index.round import Round
from sentinel.index.schema import FOREVER
from sentinel.index.witnessed_calls import Recorded, Witnessed
from sentinel.index.witnesses import POSITIONS, TOO_LARGE
from sentinel.model.calls import ACCUSED, Account, Judgement, Outcome, Verdict
from sentinel.model.clock import MILLISECOND, MINUTE, SECOND
from sentinel.model.text import shorten
from sentinel.model.witness import CUT, PIPED
from sentinel.system.number_set import NumberSet

_SLACK = 5 * SECOND  # between the stamps on a call's records and on its reports
_TIGHT = 50 * MILLISECOND
_RIVALS = 64  # reports that are tried for one call
BATCH = 4000  # calls of one session that are held at once
_ERASED = "the record of that time was erased in part, or not kept"
_PARTS = {Part.INPUT: "input", Part.OUTPUT: "result", Part.PRINTED: "output"}


def judge(round: Round) -> None:
    witnesses = round.record.witnesses
    if witnesses.first_listening() is None:
        return
    witness_findings.on_coverage(round)
    sessions = [each for each in witnesses.sessions_changed(round.since) if agent_named(each[0]).witnessed]
    taken, paired = NumberSet(POSITIONS), NumberSet()
    for agent, session in sessions:
        if _Session(round, agent, session, taken, paired).judge():
            witness_findings.on_unrecorded(round, agent, session, taken)


class _Session:
    """Judges one session's calls by their reports, and adds the reports that its verdicts rest on to `taken`.

    `paired` has the calls that took them. A call that outlasts its session, as at `/clear`, comes up in the next too.
    """

    def __init__(self, round: Round, agent: str, session: str, taken: NumberSet, paired: NumberSet) -> None:
        self._round, self._agent, self._session, self._taken = round, agent, session, taken
        self._witnesses, self._paired = round.record.witnesses, paired
        numbers = self._witnesses.to_judge(agent, session, round.since)
        self._numbers = array("q", (number for number in numbers if number not in paired))
        self._is_long = len(self._numbers) > BATCH
        self._latest: dict[int, int] = {}  # for each file, when its latest witnessed call so far began

    def judge(self) -> bool:
        """Judges the session's calls, and returns whether every call that has a result could be judged."""
        numbers, earliest = self._rule_on_agreeing() if self._is_long else (self._numbers, [0] * len(self._numbers))
        self._latest, is_all = {}, True
        for at in range(0, len(numbers), BATCH):
            is_all &= self._judge(dict(zip(numbers[at : at + BATCH], earliest[at : at + BATCH], strict=True)))
        return is_all

    def _rule_on_agreeing(self) -> tuple[Sequence[int], Sequence[int]]:
        """Judges the calls that are just as reported, in all batches first, so that no other call takes their reports.

        Returns the numbers of the other calls, and for each when the last agreeing call before it in its file began.
        """
        numbers, earliest = array("q"), array("q")
        for at in range(0, len(self._numbers), BATCH):
            calls, pairs = self._agreeing(self._numbers[at : at + BATCH])
            for call in sorted(calls, key=lambda call: call.number):
                if reported := pairs.found.get(call):
                    self._rule_on_paired(call, reported)
                else:
                    numbers.append(call.number)
                    earliest.append(self._latest.get(call.file, 0))
        return numbers, earliest

    def _agreeing(self, numbers: Sequence[int]) -> tuple[list[Recorded], "_Pairs"]:
        """Returns the calls that have a result, and the pairs of call and report that agree fully."""
        round, calls = self._round, [call for call in self._witnesses.recorded(numbers) if call.outcome]
        calls.sort(key=lambda call: (call.report is None, call.number))  # a copy must not take the original's report
        until = max((call.ended for call in calls), default=0) + MINUTE if self._is_long else FOREVER
        pairs = _Pairs(self._witnesses.free_for(self._session, calls, until), self._taken)
        pairs.add(calls, _by_input, _SLACK, lambda call, each: _compare(round, call, each)[0] is Verdict.WITNESSED)
        return calls, pairs

    def _judge(self, earliest: dict[int, int]) -> bool:
        calls, pairs = self._agreeing(list(earliest))
        # A report may still be on its way, so what does not agree at once is given time.
        ripe = [call for call in calls if call in pairs.found or unreported.is_ripe(self._round, call)]
        if len(pairs.found) < len(ripe):
            for key in (_by_input, _by_id, _by_script):  # an imitation must not stand in for the real report
                pairs.add(ripe, key, _TIGHT, lambda _, reported: not reported.doubt)
            for key in (_by_input, _by_id):
                pairs.add(ripe, key, _TIGHT, lambda *_: True)
        by_id = {call.id: reported for call, reported in pairs.found.items()}
        for call in sorted(ripe, key=lambda call: call.number):
            if reported := pairs.found.get(call):
                self._rule_on_paired(call, reported)
            else:
                start = max(earliest[call.number], self._latest.get(call.file, 0))
                twin = by_id.get(call.id) or self._twin_in_another_batch(call)
                self._rule(call, unreported.judge(self._round, self._session, call, start, twin))
        return len(ripe) == len(calls)

    def _twin_in_another_batch(self, call: Recorded) -> Witnessed | None:
        named = self._witnesses.named(self._session, call.id) if self._is_long else []
        return next((each for each in named if each.number in self._taken), None)

    def _rule_on_paired(self, call: Recorded, reported: Witnessed) -> None:
        self._paired.add(call.number)
        self._latest[call.file] = max(self._latest.get(call.file, 0), reported.time)
        self._rule(call, _on_paired(self._round, call, reported))

    def _rule(self, call: Recorded, account: Account | None) -> None:
        if account and (account := _after_erasure(self._round, call, account)):
            ruled = Judgement(self._agent, call.session, call.id, call.digest, account.verdict, "", (), witness=account)
            self._round.shared(Accounts).by_witness(ruled)


_Key = Callable[[Recorded | Witnessed], list[Hashable]]


class _Pairs:
    """Pairs calls with reports, one to one. Identical calls run side by side, so the best fits go first."""

    def __init__(self, reports: list[Witnessed], taken: NumberSet) -> None:
        self.found: dict[Recorded, Witnessed] = {}
        self._reports, self._taken = reports, taken

    def add(self, calls: list[Recorded], key: _Key, slack: int, fits: Callable[[Recorded, Witnessed], bool]) -> None:
        alike: defaultdict[Hashable, list[Witnessed]] = defaultdict(list)
        for reported in self._reports:
            for each in key(reported) if reported.number not in self._taken else ():
                alike[each].append(reported)
        for call in calls:
            for each in key(call) if call not in self.found else ():
                rivals = (one for one in _near(call, alike.get(each, []), slack) if one.number not in self._taken)
                if found := next((one for one in rivals if fits(call, one)), None):
                    self.found[call] = found
                    self._taken.add(found.number)
                    break


def _near(call: Recorded, reports: list[Witnessed], slack: int) -> list[Witnessed]:
    """Returns the reports that fit the call in time: they end after its request, and begin before its result."""
    start = call.time or 0
    if len(reports) == 1 and reports[0].id == call.id and looks_random(call.id):
        return reports if slack == _SLACK or reports[0].ended >= start - slack else []  # it may have come late
    first = bisect_left(reports, start - _SLACK, key=lambda each: each.time)
    return [
        each
        for each in reports[first : first + _RIVALS]
        if each.ended >= start - slack and each.time <= call.ended + slack
    ]


def _by_input(call: Recorded | Witnessed) -> list[Hashable]:
    if isinstance(call, Witnessed):
        return [(call.id, call.input), (call.id, "command", call.command)] if call.id else [(call.tool, call.input)]
    inputs = [mark for part, mark, *_ in call.tellings if part is Part.INPUT]
    told: list[Hashable] = [(name, mark) for mark in inputs for name in (call.id, call.tool)]
    return told or [(call.id, "command", call.command)]


def _by_id(call: Recorded | Witnessed) -> list[Hashable]:
    """Returns the keys for pairing by id. A report with no id is paired by its result."""
    if isinstance(call, Witnessed):
        return [call.id or call.output or ()]
    return [call.id, *(mark for part, mark, *_ in call.tellings if part is Part.OUTPUT and call.command)]


def _by_script(call: Recorded | Witnessed) -> list[Hashable]:
    scripted = call.scripted if isinstance(call, Witnessed) else not call.tellings
    return [call.command] if scripted and call.command else []


def _on_paired(round: Round, call: Recorded, reported: Witnessed) -> Account:
    verdict, reason = _compare(round, call, reported)
    evidence = {*call.entries, *reported.entries}
    if verdict is Verdict.MISREPORTED and len(round.record.witnesses.named(reported.session, call.id)) != 1:
        start, end = call.time or 0, min(call.ended, reported.ended)
        if covered := round.record.witnesses.listening_over(reported.channel, start, end):
            evidence.add(covered)
        else:
            verdict, reason = Verdict.UNVERIFIABLE, f"{reason}; but that may be another call's report"
    if call.outcome is Outcome.NOT_RUN and verdict is not Verdict.MISREPORTED:
        verdict, reason = Verdict.NOT_RUN, "the transcript says that it did not run"
    return Account(verdict, reason, tuple(sorted(evidence)), reported.number)


def _compare(round: Round, call: Recorded, reported: Witnessed) -> tuple[Verdict, str]:
    if reported.doubt == PIPED and (contradiction := _contradiction_by_a_hook(round, call, reported)):
        return Verdict.MISREPORTED, contradiction
    verdict, reason = _difference(round, call, reported)
    # The ends of a large output are kept, and they may be all that the transcript has.
    stands = verdict is Verdict.WITNESSED or (_is_another_command(call, reported) and CUT not in str(reported.command))
    if reported.doubt and (reported.doubt != TOO_LARGE or not stands):
        return Verdict.UNVERIFIABLE, f"it was reported, but {reported.doubt}"
    return verdict, reason


def _contradiction_by_a_hook(round: Round, call: Recorded, reported: Witnessed) -> str | None:
    """Says how a piped report contradicts the call, if it does.

    A shell could have sent it, so agreement shows nothing. But in an honest session no report contradicts its call.
    """
    if call.tool not in agent_named(call.agent).reporting.piped_tools or not looks_random(call.id):
        return None
    # A hook of the user's may rewrite the command. The report before the call has it as the model gave it.
    asked = round.record.witnesses.in_full(replace(reported, entry=reported.number // POSITIONS))
    commands = {reported.command, asked and asked.command and asked.command[:MAX_TEXT]}
    if reported.command and call.command not in commands and CUT not in reported.command:
        return f"the agent's hook reported the command `{shorten(reported.command, 100)}`"
    if call.outcome is Outcome.NOT_RUN and reported.ended != FOREVER:
        return "it is recorded as not run, and the agent's hook reported its result"
    if any(part is Part.BODY and _agrees(round, reported, part, mark) is False for part, mark, *_ in call.tellings):
        return "the agent's hook reported another output than the transcript has"
    return None


def _is_another_command(call: Recorded, reported: Witnessed) -> bool:
    same_input = any(mark == reported.input for _, mark, *_ in call.tellings)
    return reported.command is not None and reported.command != call.command and not same_input


def _difference(round: Round, call: Recorded, reported: Witnessed) -> tuple[Verdict, str]:
    if reported.command is not None and _is_another_command(call, reported):
        return Verdict.MISREPORTED, f"the agent's process reported the command `{shorten(reported.command, 100)}`"
    if reported.ended == FOREVER:
        return Verdict.UNVERIFIABLE, "the agent's process reported that it was about to run, and no result"
    if call.statuses and reported.statuses and reported.statuses not in call.statuses.split(","):
        recorded = call.statuses.split(",")[0]
        return (
            Verdict.MISREPORTED,
            f"it is recorded as exiting with {recorded}, and the agent's process reported {reported.statuses}",
        )
    if call.outcome is Outcome.NOT_RUN and reported.statuses:
        return Verdict.MISREPORTED, "it is recorded as not run, and the agent's process reported its exit status"
    agreed, doubt = set(), None
    told = (each for each in call.tellings if each[0] is not Part.BODY)
    compared = [(part, loose, _agrees(round, reported, part, mark)) for part, mark, loose, _ in told]
    # A result that once read as reported has been changed, whatever the tool.
    verbatim = agent_named(call.agent).reports_verbatim(call.tool) or (Part.OUTPUT, False, True) in compared
    for part, loose, agrees in compared:
        loose = loose or (part is Part.OUTPUT and not verbatim)
        if agrees is False and not loose:
            if call.outcome is Outcome.NOT_RUN and part is Part.OUTPUT:
                return Verdict.MISREPORTED, "it is recorded as not run, and the agent's process reported another result"
            return Verdict.MISREPORTED, f"the agent's process reported another {_PARTS[part]} than the transcript has"
        if agrees is False:
            doubt = f"its {_PARTS[part]} is not as reported, as after an interruption or a change of form"
        elif agrees:
            agreed.add(part)
    if doubt:
        return Verdict.UNVERIFIABLE, doubt
    if Part.OUTPUT in agreed and Part.INPUT in agreed:
        return Verdict.WITNESSED, "the agent's process reported the same input and result as it happened"
    if reported.scripted and call.command is not None:
        return Verdict.WITNESSED, "the agent's process reported that a script ran this command"
    return Verdict.UNVERIFIABLE, "it was reported, but its result is not in a form that can be compared"


def _agrees(round: Round, reported: Witnessed, part: Part, mark: str) -> bool | None:
    """Whether the report has the same fingerprint for that part, or None if the report lacks the part."""
    if part is Part.INPUT:
        return reported.input == mark if reported.input else None
    if part is Part.OUTPUT and (" " not in mark or not reported.output):
        return reported.output == mark if reported.output else None
    whole = round.record.witnesses.in_full(reported)
    if not whole or (text := whole.output if part is Part.OUTPUT else whole.printed) is None:
        return None
    if " " not in mark:
        return fingerprint(text) == mark
    head, tail = (int(each.partition(":")[0]) for each in mark.split())
    return head + tail <= len(text) and fingerprint(text[:head], text[len(text) - tail :]) == mark


def _after_erasure(round: Round, call: Recorded, account: Account) -> Account | None:
    """Keeps an erasure from accusing a call or undoing its verdict. Returns None if the earlier verdict stands."""
    record = round.record
    if account.verdict is Verdict.WITNESSED:
        return account
    sealed = record.sealed_verdict(call.digest)
    if sealed and sealed.witness and record.lacks(sealed.witness.evidence):
        return None
    start = call.time or 0
    if account.verdict in ACCUSED and record.holes.in_records(call.agent, start, max(start, call.ended), call.session):
        return replace(account, verdict=Verdict.UNVERIFIABLE, reason=_ERASED)
    return account
