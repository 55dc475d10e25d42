"""Explains the loss of a file that lies among an agent's transcripts and is not understood."""

from sentinel.agents import unknown
from sentinel.agents.base import Loss, Role
from sentinel.index.files import File
from sentinel.index.record import Record
from sentinel.model.clock import MINUTE


def explain(record: Record, file: File, loss: Loss) -> str | None:
    if loss.how == "deleted" and file.session:
        session = record.files_of(file.history.location.agent, file.session)
        transcripts = [each for each in session if each.place.role is Role.TRANSCRIPT]
        gone = transcripts and not any(each.history.present for each in transcripts)
        if gone and max(each.looked for each in transcripts) > loss.time - MINUTE:
            return "its going with its session's transcript, whose loss is weighed by itself"
    return unknown.explain(loss)
