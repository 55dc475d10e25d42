"""The tags of sealed records are part of the store's format, so no class's name may decide one."""

from typing import get_args

import pytest

from sentinel.model.files import FileRecord
from sentinel.model.host import HostEvent
from sentinel.model.memory import MemoryRecord

RELEASED = {
    FileRecord: "found begun copied resumed moved deleted seen named",
    HostEvent: "exec fork exit touch",
    MemoryRecord: "policy projects imports authors checked",
}


@pytest.mark.parametrize("records", RELEASED, ids=["file", "host", "memory"])
def test_every_released_tag_is_still_read(records):
    assert {record.__struct_config__.tag for record in get_args(records)} >= set(RELEASED[records].split())
