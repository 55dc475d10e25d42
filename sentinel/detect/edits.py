"""Calls that write a file and start no process. The host can confirm one only in a watched folder, and refutes none."""

import posixpath

from sentinel.agents.registry import agent_of_process
from sentinel.detect.pairing import TICK
from sentinel.detect.round import Round
from sentinel.model.calls import Judgement, Verdict


def confirm(round: Round, start: int, end: int) -> None:
    record = round.record
    for edit in record.claims.unjudged_edits(start, end):
        # Claude Code writes through a folder's descriptor, so the host may know the file's name and not its folder.
        for touch in record.touches.named(posixpath.basename(edit.path), edit.time - TICK, edit.ended + TICK):
            image = next(record.images_behind(touch), None)
            agent = image and agent_of_process(image.exec.exe, image.exec.argv)
            same = touch.path == edit.path or touch.path.startswith("/proc/self/fd/")
            event = record.lineage.event(touch.entry, touch.position)
            if agent and agent.name == edit.agent and same and event and touch.action != "unlink":
                reason = f"the host saw the agent (pid {touch.pid}) write that file"
                evidence = tuple(sorted({edit.entry, touch.entry}))
                round.rule(
                    Judgement(
                        edit.agent,
                        edit.session,
                        edit.id,
                        edit.digest,
                        Verdict.CONFIRMED,
                        reason,
                        evidence,
                        events=(event,),
                    )
                )
                break
