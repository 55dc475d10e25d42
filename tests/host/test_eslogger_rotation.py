from contextlib import closing

import pytest

from sentinel.host.logs import HostLogs
from sentinel.index.processes import decode_batch
from sentinel.model.entries import Kind
from tests.host.test_eslogger import lines, messages
from tests.staging import Stage


@pytest.mark.parametrize("renamed", [True, False])
def test_a_followed_file_is_read_on_after_a_rotation(home, scratch, renamed):
    stage, path = Stage(home), scratch / "events.json"
    for name in "abc":
        stage.start(1, [name])
    rows = list(messages(stage))
    path.write_text(lines(rows[:2]))
    with closing(HostLogs([path], 501, (), follow=True)) as log:
        drafts = log.step()
        if renamed:
            path.rename(scratch / "events.json.1")
        path.write_text(lines(rows[2:]))
        drafts += log.step()
    batches = [decode_batch(each.body) for each in drafts if each.kind is Kind.HOST]
    assert [event.argv for batch in batches for event in batch.events] == [("a",), ("b",), ("c",)]
    assert {batch.span.first for batch in batches} == {0}
