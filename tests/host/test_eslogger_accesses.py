"""What eslogger's messages give the footprint. The messages are made here, and macOS itself is not run."""

import json

import pytest

from sentinel.host.eslogger.messages import Translator, parse

KEY, NOTES = {"path": "/Users/dev/.ssh/id_rsa"}, {"path": "/Users/dev/notes"}
NEW = {"new_path": {"dir": {"path": "/Users/dev"}, "filename": "new"}}


@pytest.mark.parametrize(
    ("event", "accesses"),
    [
        ({"open": {"file": KEY, "fflag": 1}}, [("read", "id_rsa")]),
        ({"open": {"file": KEY, "fflag": 3}}, [("read", "id_rsa"), ("write", "id_rsa")]),
        ({"open": {"file": NOTES, "fflag": 1}}, []),
        ({"create": {"destination": NEW}}, [("write", "new")]),
        ({"rename": {"source": NOTES, "destination": NEW}}, [("delete", "notes"), ("write", "new")]),
        ({"unlink": {"target": NOTES}}, [("delete", "notes")]),
        ({"close": {"target": NOTES, "modified": False}}, []),
    ],
)
def test_the_watched_users_accesses(event, accesses):
    process = {"audit_token": {"pid": 7, "ruid": 501, "auid": 501}, "ppid": 6, "executable": {"path": "/bin/cp"}}
    row = {"time": "2026-01-01T00:00:00Z", "global_seq_num": 1, "process": process, "event": event}
    message = parse(json.dumps(row).encode())

    found = Translator(501, lambda _: False).events(*message)

    assert [(each.action, each.target.rpartition("/")[2]) for each in found] == accesses
    assert Translator(502, lambda _: False).events(*message) == []
