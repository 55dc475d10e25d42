"""A session whose agent names no project, and that enters an excluded one on its way."""

import json

import pytest

from sentinel.config.paths import ExcludedFolders
from sentinel.scope.roaming_sessions import RoamingSession
from tests.agents import listed_homes as homes
from tests.agents.listed_homes import CODE, CURSOR, write
from tests.agents.transcripts import jsonl
from tests.rig.waiting import wait_for

EXCLUDED = ["/srv/hush", "/home/a/my hüsh"]
WORK = [
    {"text": "kept first", "path": "/srv/open/a.py"},
    {"text": "hidden call", "path": "/srv/hush/b.py"},
    {"text": "hidden result"},
    {"text": "kept call", "path": "/srv/open/c.py"},
    {"text": "kept result"},
]


def masked(content, sealed=b"", *, document=False):
    session = RoamingSession(ExcludedFolders(EXCLUDED).holds, "/home/a", lambda _: True, document=document)
    return b"".join(session.mask(content, sealed))


@pytest.mark.parametrize(
    ("text", "enters"),
    [
        ("cd /srv/hush && ls", True),
        ("ls\n/srv/hush/a", True),
        ("See /srv/hush.", True),
        ("cat ../hush/a", True),
        ("cat '/home/a/my hüsh/a'", True),
        ('cat "$HOME/my hüsh/a"', True),
        ("~/my hüsh", True),
        ("file:///home/a/my%20h%C3%BCsh/a", True),
        (json.dumps({"a": json.dumps("/home/a/my hüsh")}), True),
        ("/srv/hush-2/a", False),
        ("/srv/open/srv/hush", False),
        ("https://example.com/srv/hush", False),
    ],
)
def test_any_way_to_name_a_path_enters(text, enters):
    assert masked(jsonl([WORK[0], {"text": text}])).splitlines()[1].isspace() == enters


@pytest.mark.parametrize(
    ("record", "leaves"),
    [
        ({"args": {"Cwd": "/srv/other"}}, True),
        ({"args": {"TargetFile": '"/home/a/shop/a"'}}, True),
        ({"uri": "file:///srv/open/a"}, True),
        ({"path": "/tmp/build/log"}, False),
        ({"path": "/srv"}, False),
        ({"path": "/home/a/.bashrc"}, False),
        ({"output": "/srv/open/a"}, False),
        ({"path": "/srv/open/a", "from": "/srv/hush/a"}, False),
    ],
)
def test_only_work_in_another_project_leaves(record, leaves):
    assert masked(jsonl([*WORK[:2], record])).splitlines()[2].isspace() != leaves


def test_no_half_written_record_leaks_and_no_sealed_one_is_taken_back():
    whole = jsonl(WORK)
    assert not any(b"hidden" in masked(whole[:end]) for end in range(len(whole)))
    assert masked(jsonl([WORK[1], WORK[4]]), jsonl([WORK[4]])).endswith(jsonl([WORK[4]]))
    document = json.dumps({"messages": WORK}).encode()
    assert masked(document[:-9], masked(document, document=True), document=True).count(b"hidden") == 0


def test_a_snapshot_in_a_log_keeps_its_other_requests():
    line = masked(jsonl([{"kind": 0, "v": {"requests": WORK[:3], "version": 3, "last": "/srv/hush"}}]))
    assert json.loads(line) == {"kind": 0, "v": {"requests": [WORK[0], {}, {}], "version": 3, "last": {}}}


def lay(home, count):
    """The first records of the same work in a file that grows, two that are written anew, and a database."""
    with home.as_owner():
        write(home.path / ".windsurf/transcripts/grows.jsonl", jsonl(WORK[:count]))
        write(home.path / ".local/share/amp/threads/anew.json", {"messages": WORK[:count], "v": count})
        requests = [{"message": each} for each in WORK[:count]]
        write(home.path / CODE / "globalStorage/emptyWindowChatSessions/chat.json", {"requests": requests})
        bubbles = [{"type": 2, "text": each["text"], "codeBlocks": [each]} for each in WORK[:count]]
        rows = [{"key": f"bubbleId:rows:{number}", "value": each} for number, each in enumerate(bubbles)]
        homes.insert(home.path / CURSOR / "globalStorage/state.vscdb", cursorDiskKV=rows)


def found(sentinel, text):
    return {row["session"] for row in sentinel.rows("search", text)}


@pytest.mark.parametrize("live", [False, True])
def test_only_the_work_in_an_excluded_project_is_left_out(sentinel, home, live):
    every = {"grows", "anew", "chat", "rows"}
    sentinel.configure('excluded_projects = ["/srv/hush"]')
    lay(home, 1 if live else 3)
    if live:
        with sentinel.daemon():
            wait_for(lambda: found(sentinel, "kept first") == every, "the first records")
            lay(home, 5)
            wait_for(lambda: found(sentinel, "kept result") == every, "the last records")
    else:
        sentinel.scan()
        lay(home, 5)
        assert sentinel.scan() == [] and found(sentinel, "kept result") == every
    everything = repr(sentinel.restored())
    assert "hidden" not in everything and "hush" not in everything
    if not live:
        sentinel.configure("excluded_projects = []")
        sentinel.scan()
        assert found(sentinel, "hidden result") == every
        assert sentinel.findings(everything=True) == []
