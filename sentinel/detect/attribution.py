"""Names the process behind a change and the call that began it or, without host evidence, makes a guess."""

import msgspec

from sentinel.agents.naming import named_process
from sentinel.detect import drills, transcript_paths
from sentinel.detect.calls.pairing import SLACK
from sentinel.index.file_events import Touched
from sentinel.index.host import key_of
from sentinel.index.record import Record
from sentinel.model.host import Actor, Process, Touch
from sentinel.model.text import shorten


def attributed(record: Record, pid: int, at: int) -> Actor:
    actor = record.lineage.actor(pid, at)
    for image in record.lineage.images(pid, at):
        launch = record.claims.launch(key_of(image.exec))
        if launch and launch.command is not None and (call := record.claims.call_for(launch, SLACK)):
            return msgspec.structs.replace(actor, call=call[0], session=call[1])
    return actor


def toucher(record: Record, touch: Touched) -> Actor:
    """Of a process whose start the host did not see, only the program is known."""
    if next(record.images_behind(touch), None):
        return attributed(record, touch.pid, touch.time)
    event = record.lineage.event(touch.entry, touch.position)
    return Actor(Process(touch.pid, (), event.exe if isinstance(event, Touch) else ""))


def guess(record: Record, path: str, start: int, end: int) -> str | None:
    """A call that was running then, or else a process, whose command would destroy a transcript such as this one."""
    from sentinel.detect.cleaners import intent  # loads a parser, which most rounds never need

    aimed = transcript_paths.pattern_for(record.started)
    for call in reversed(record.claims.calls_during(start, end)):
        current = call.ended is not None or call.time >= start - 300 * SLACK
        if current and aimed.search(call.command) and intent.destroys(call.command, aimed):
            return f"call {call.id}, `{shorten(call.command, 100)}`"
    for _, seen in record.bystanders(start, end + SLACK):
        for actor in seen.actors:
            elsewhere = drills.aim_of(record, actor.process) not in (None, path)
            if not elsewhere and intent.is_cleaner(actor.process, aimed, once=True):
                return named_process(actor.process)
    return None
