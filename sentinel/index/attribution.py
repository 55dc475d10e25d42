"""Names the process behind a change and the call that began it."""

import msgspec

from sentinel.index.file_events import Touched
from sentinel.index.host import key_of
from sentinel.index.record import Record
from sentinel.index.shell_calls import SLACK
from sentinel.model.clock import MILLISECOND
from sentinel.model.host import Actor, Process, Touch

TICK = 20 * MILLISECOND  # the kernel stamps events with a coarse clock


def attributed(record: Record, pid: int, at: int) -> Actor:
    actor = record.lineage.actor(pid, at)
    for image in record.lineage.images(pid, at):
        launch = record.claims.launch(key_of(image.exec))
        if launch and launch.command is not None and (call := record.claims.call_for(launch, SLACK)):
            return msgspec.structs.replace(actor, call=call[0], session=call[1])
    return actor


def toucher(record: Record, touch: Touched) -> Actor:
    """Returns the actor behind a file event. If the host did not see the process start, only its program is known."""
    if next(record.images_behind(touch), None):
        return attributed(record, touch.pid, touch.time)
    event = record.lineage.event(touch.entry, touch.position)
    return Actor(Process(touch.pid, (), event.exe if isinstance(event, Touch) else ""))
