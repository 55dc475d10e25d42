"""Judges a shell that an agent started and that no call accounts for."""

from sentinel.agents.actors import Standing, standing
from sentinel.agents.registry import agent_named
from sentinel.detect.calls.shells import Shell
from sentinel.index.attribution import TICK
from sentinel.index.round import Round
from sentinel.index.schema import FOREVER
from sentinel.index.shell_calls import SLACK
from sentinel.index.unsynced import Unsynced
from sentinel.model.calls import Unclaimed
from sentinel.model.clock import DAY, MINUTE, SECOND
from sentinel.shell.unparsed import squeezed

# A tool starts while the reply is still streaming, and its row is held until the reply ends.
_ROW_DELAY = 10 * MINUTE
_EXPANSION_TIME = MINUTE
_RETENTION = 29 * DAY


def judge(round: Round, shell: Shell) -> None:
    record, launch, horizon = round.record, shell.launch, round.horizon
    if shell.agent is None or shell.process is None or record.claims.is_unclaimed(launch.key):
        return
    ended = record.lineage.exit(shell.agent.exec.pid, shell.agent.exec.time)
    ripe = launch.time + _ROW_DELAY
    if agent_named(launch.agent).keeps_no_transcript(shell.agent.exec.argv):
        ripe = launch.time
    elif ended:
        ripe = min(ripe, ended[0].time + (0 if horizon.final else SECOND))
    if horizon.time < ripe or not round.has_read(launch.agent, launch.time, ripe):
        round.wait(ripe if horizon.time < ripe else None, launch.entry)
        return
    evidence = tuple(sorted({*shell.entries, shell.agent.entry}))
    events = (shell.agent.exec, *shell.events)
    explanation = _explanation(round, shell)
    if not explanation and round.shared(Unsynced).may_hold_call(launch.time, ripe):
        explanation = "the machine went down before its call was sure to be written and sealed"
    round.rule(Unclaimed(launch.agent, launch.key, shell.process, evidence, events, explanation))


def _explanation(round: Round, shell: Shell) -> str | None:
    record, launch = round.record, shell.launch
    assert shell.agent
    folder = (shell.agent.exec.cwd or "") + "/"
    if record.started and any(folder.startswith(project + "/") for project in record.started.excluded):
        return "its project is excluded in the settings"
    for reported in record.witnesses.during(launch.time - SLACK, launch.time + SLACK):
        finding = record.finding(f"unrecorded:{reported.agent}:{reported.session}")
        same = reported.command and agent_named(launch.agent).as_run(reported.command) == launch.command
        if same and finding and reported.act.id in finding.calls:
            return "the agent's own report of it has raised that finding"
    if record.holes.in_records(launch.agent, launch.time, launch.time):
        return "its call may be among records that were erased or not kept"
    if record.claims.expanded_during(launch.agent, launch.time - _EXPANSION_TIME, launch.time + _EXPANSION_TIME):
        return "a slash command or skill was being expanded, which runs commands with no call"
    if agent_named(launch.agent).is_own_work(shell.exec.argv):
        return "it is part of the agent's own upkeep of its memory"
    if record.claims.clock_was_set(launch.time - SLACK, launch.time + SLACK):
        return "the clock was set back at about that time, so its call cannot be found"
    # Codex records a script's command only once it has ended, and not at all if the sandbox made it fail.
    for script in record.claims.scripts_at(launch.agent, launch.time, TICK):
        if shell.status != 0 or squeezed(launch.command or "") in squeezed(script.replace("\\n", "")):
            return "a script that the transcript holds was running, and can have run it"
    came = record.first_start()
    if launch.time < came - _RETENTION:
        return "its transcript may have expired before Sentinel came"
    pid, started = shell.agent.exec.pid, shell.agent.exec.time
    for path in record.touches.paths_written_by(pid, started, record.lineage.last_sign(pid, started)):
        for touch in record.touches.of(path, launch.time, FOREVER):
            if touch.action == "unlink" and touch.time < came and path.endswith(".jsonl"):
                actor = record.lineage.actor(touch.pid, touch.time)
                if standing(actor, agent_named(launch.agent)) is Standing.AGENT:
                    return "the agent itself deleted its transcript before Sentinel came"
    return None
