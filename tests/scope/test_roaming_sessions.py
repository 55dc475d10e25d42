"""A session whose agent names no project, and that enters an excluded one on its way."""

import json
import shutil
import sqlite3
from contextlib import closing
from hashlib import md5

import pytest

from sentinel.config.paths import ExcludedFolders
from sentinel.scope.roaming_sessions import RoamingSession
from sentinel.scope.whereabouts import Places
from sentinel.scope.worktrees import Worktrees
from tests.agents import listed_homes as homes
from tests.agents.listed_homes import CODE, CURSOR, write
from tests.agents.transcripts import jsonl
from tests.cli.in_process import InProcess
from tests.rig.waiting import wait_for
from tests.scope.projects import dashed, link, stored

EXCLUDED = ["/srv/hush", "/home/a/my hüsh", "/home/a/clients/*"]
WORK = [
    {"text": "kept first", "path": "/srv/open/a.py"},
    {"text": "hidden call", "path": "/srv/hush/b.py"},
    {"text": "hidden result"},
    {"text": "kept call", "path": "/srv/open/c.py"},
    {"text": "kept result"},
]


def places(paths):
    folders = ExcludedFolders(paths)
    return Places(folders, Worktrees(folders, "/home/a", 0), "/home/a")


def masked(content, sealed=b"", *, document=False, excluded=EXCLUDED, lifted=(), began=None):
    """As a new start of Sentinel masks it."""
    session = RoamingSession(
        lambda: places(excluded),
        lambda: places(lifted) if lifted else None,
        lambda _: True,
        lambda: began,
        document=document,
    )
    return b"".join(session.mask(content, sealed))


def pattern(records, sealed=(), **options):
    """A `#` for each masked record, and a `.` for each other."""
    lines = masked(jsonl(records), masked(jsonl(sealed)), **options).splitlines()
    return "".join("#" if line.isspace() else "." for line in lines)


def run(command, **more):
    return {"input": {"command": command, **more}}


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
        ("Fix hush/x.py, please", True),
        ("python ./hush", True),
        ("srv/hush/x.py:3: error", True),
        ("See `my hüsh/a.py`", True),
        ("clients/acme/a.py", True),
        ("Please hush", False),
        ("src/hush/x.py", False),
        ("hush-2/x.py and hush.py", False),
        ("https://example.com/hush/x", False),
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


OPEN, SAID, CD = WORK[0], {"text": "no path"}, run("cd hush && make")


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        ([SAID, CD, SAID, OPEN, run("make")], ".##.."),
        ([OPEN, run("cd hush"), WORK[3], run("make"), SAID, run("cd /srv/open; ls"), run("id")], ".#.##.."),
        ([OPEN, CD, run("cd ../open && ls"), SAID], ".#.."),
        ([OPEN, CD, run("cd src && ls"), {"path": "docs/a.md"}], ".###"),
        ([OPEN, {"relativeWorkspacePath": "hush"}, SAID, {"path": "open/a.py"}], ".##."),
        ([OPEN, {"rawArgs": json.dumps({"target_directory": "hush"})}], ".#"),
        ([OPEN, {"CommandLine": json.dumps("git -C hush log")}], ".#"),
        ([OPEN, {"commandLine": {"original": "grep -rn key hush"}}], ".#"),
        ([OPEN, run(r"pushd my\ hüsh")], ".#"),
        ([{"path": "/srv/open/src/deep/a.py"}, run("cat ../hush/a")], ".#"),
        ([OPEN, run("make", cwd="hush")], ".#"),
        ([OPEN, run("cd .. && cat hush/a", cwd="/srv/open")], ".#"),
        ([OPEN, run("cat hush/a", cwd="/srv/open")], ".."),
        ([{"path": "/srv/open/hush/a.py"}, run("cd hush && cat ./a"), {"text": "hush/a.py"}], "..."),
        ([OPEN, run("make hush; grep hush a.py; git commit -m hush")], ".."),
        ([CD, run("git worktree add -b fix /work/w1"), OPEN, {"path": "/work/w1/a"}, SAID], "##.##"),
        ([OPEN, run("git worktree add /work/w1"), {"path": "/work/w1/a"}], "..."),
    ],
)
def test_relative_paths_lead_in_and_out(records, expected):
    assert pattern(records) == expected


def test_the_disk_tells_a_namesake_from_a_link(tmp_path):
    for folder in ("docs", "shop/docs", "blog"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "blog/vendor").symlink_to("../docs")
    shop, blog = ({"path": f"{tmp_path}/{name}/a.py"} for name in ("shop", "blog"))
    records = [shop, run("cat docs/a"), blog, run("cat docs/b"), shop, blog, {"file": "vendor/a"}]
    assert pattern(records, excluded=[f"{tmp_path}/docs"]) == "...#..#"


def test_the_folder_in_which_a_session_began_tells_a_namesake_too(tmp_path):
    for name in ("work/docs/secret.md", "work/shop/docs/a.md", "work/blog/a.py"):
        write(tmp_path / name, b"")
    shop, blog = ({"path": f"{tmp_path}/work/{name}/a.py"} for name in ("shop", "blog"))
    for records, expected in (
        ([{"text": "Fix docs/a.md"}, run("cd docs && touch new.md"), shop], "..."),
        ([shop, {"path": "/opt/x/a.py"}, run("cat docs/new.md")], "..."),
        ([shop, blog, run("cat docs/a.md"), run("cat docs/new.md")], "...#"),
        ([{"text": "Read docs/secret.md"}, SAID, shop], "##."),
    ):
        assert pattern(records, excluded=[f"{tmp_path}/work/docs"], began=shop["path"]) == expected


@pytest.mark.parametrize(
    ("sealed", "now", "expected"),
    [
        (WORK, [WORK[0], *WORK[2:]], ".#.."),
        (WORK, WORK[2:], "#.."),
        (WORK[:3], [WORK[0], {"summary": "of it"}, SAID, WORK[3], WORK[4]], ".##.."),
        (WORK, [OPEN | {"done": 1}, *WORK[2:]], ".#.."),
        (WORK, [*WORK[:1], *WORK[3:], SAID], "...."),
        ([SAID, *WORK[1:]], [SAID | {"done": 1}, WORK[1] | {"done": 1}, *WORK[2:]], ".##.."),
    ],
)
def test_a_stretch_stays_masked_without_the_record_that_entered(sealed, now, expected):
    assert pattern(now, sealed) == expected
    once = masked(jsonl(now), masked(jsonl(sealed)))
    assert masked(jsonl(now), once) == once


def test_lifting_one_exclusion_fills_in_its_masks_alone():
    records = [OPEN, {"text": "See /srv/hush"}, SAID, WORK[3], {"text": "See ~/clients/a"}, WORK[4]]
    assert pattern(records, records, excluded=EXCLUDED[1:], lifted=EXCLUDED[:1]) == "....##"


def test_no_half_written_record_leaks_and_no_sealed_one_is_taken_back():
    whole = jsonl(WORK)
    assert not any(b"hidden" in masked(whole[:end]) for end in range(len(whole)))
    assert masked(jsonl([WORK[1], WORK[4]]), jsonl([WORK[4]])).endswith(jsonl([WORK[4]]))
    document = json.dumps({"messages": WORK}).encode()
    assert masked(document[:-9], masked(document, document=True), document=True).count(b"hidden") == 0


def test_a_snapshot_in_a_log_keeps_its_other_requests():
    line = masked(jsonl([{"kind": 0, "v": {"requests": WORK[:3], "version": 3, "last": "/srv/hush"}}]))
    assert json.loads(line) == {"kind": 0, "v": {"requests": [WORK[0], {}, {}], "version": 3, "last": {}}}


@pytest.fixture
def sentinel(scratch, home):
    return InProcess(scratch, home)


def lay(home, count, work=WORK):
    """The first records of the same work in a file that grows, two that are written anew, and a database."""
    with home.as_owner():
        write(home.path / ".windsurf/transcripts/grows.jsonl", jsonl(work[:count]))
        write(home.path / ".local/share/amp/threads/anew.json", {"messages": work[:count], "v": count})
        write(home.path / ".cursor/projects/empty-window/agent-transcripts/bare/bare.jsonl", jsonl(work[:count]))
        requests = [{"message": each} for each in work[:count]]
        write(home.path / CODE / "globalStorage/emptyWindowChatSessions/chat.json", {"requests": requests})
        bubbles = [{"type": 2, "text": each["text"], "codeBlocks": [each]} for each in work[:count]]
        rows = [{"key": f"bubbleId:rows:{number}", "value": each} for number, each in enumerate(bubbles)]
        homes.insert(home.path / CURSOR / "globalStorage/state.vscdb", cursorDiskKV=rows)


def found(sentinel, text):
    return {row["session"] for row in sentinel.rows("search", text)}


@pytest.mark.parametrize("live", [False, True])
def test_only_the_work_in_an_excluded_project_is_left_out(sentinel, home, live):
    every = {"grows", "bare", "anew", "chat", "rows"}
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


def test_relative_paths_worktrees_and_rewrites_leak_nothing_between_scans(sentinel, home, acme, blog):
    sentinel.configure('excluded_projects = ["~/clients/acme"]\nextra_folders = ["~/logs"]')
    tree = link(home, "clients/acme", "trees/fix")
    back = [{"text": f"SHOWN{number}", "path": f"{blog}/{number}.py"} for number in range(3)]
    hidden = [{"text": f"HIDDEN result {number}"} for number in range(3)]
    relative, in_tree = {"text": "HIDDEN", "command": "cd acme && ls"}, {"text": "HIDDEN", "path": f"{tree}/a.py"}
    first = [back[0], relative, hidden[0], back[1], in_tree, hidden[1]]
    second = [back[0], hidden[0], back[1], hidden[1], hidden[2], back[2], in_tree | {"text": "HIDDEN again"}]
    for work in (first, second):
        lay(home, 9, work)
        home.write("logs/other.jsonl", jsonl(work))
        sentinel.scan()
        shutil.rmtree(tree, ignore_errors=True)
        shutil.rmtree(acme / ".git", ignore_errors=True)
    assert "HIDDEN" not in stored(sentinel)
    assert found(sentinel, "SHOWN2") == {"grows", "bare", "anew", "chat", "rows", "other"}


def test_a_first_prompt_that_names_a_namesake_is_sealed(sentinel, home):
    home.folder("docs"), home.write("shop/docs/a.md", b"")
    sentinel.configure('excluded_projects = ["~/docs"]')
    lay(home, 2, [{"text": "SHOWN in docs/a.md"}, {"text": "a call", "path": str(home / "shop/a.py")}])
    sentinel.scan()
    assert found(sentinel, "SHOWN") == {"grows", "bare", "anew", "chat", "rows"}


def test_side_files_place_a_session_whose_records_do_not(sentinel, home, acme, blog):
    brain = ".gemini/antigravity/brain/{}/.system_generated/logs/transcript.jsonl"
    ids = [f"0000000{number}-0000-4000-8000-000000000000" for number in range(4)]
    folders = ([acme.as_uri()], "", [blog.as_uri()])
    for session, mark in zip(ids, ("HIDDEN", "WAITS", "SHOWN0", "HIDDEN"), strict=True):
        home.write(brain.format(session), jsonl([{"content": mark}]))
    home.write(".gemini/antigravity/cache/last_conversations.json", json.dumps({str(acme): ids[3]}).encode())
    with home.as_owner(), closing(sqlite3.connect(home / ".gemini/antigravity/conversation_summaries.db")) as db, db:
        db.execute("CREATE TABLE conversation_summaries (id PRIMARY KEY, title, preview, steps, time, workspace_uris)")
        rows = [(session, each and json.dumps(each)) for session, each in zip(ids, folders, strict=False)]
        db.executemany(
            "INSERT INTO conversation_summaries VALUES (?, 'a', 'b', 7, '2026-01-02 03:04:05.6+00:00', ?)", rows
        )
    deleted = link(home, "clients/acme", "trees/gone")
    shutil.rmtree(deleted)
    home.session("echo HIDDEN", project=str(deleted))
    for session, project, mark in (("one", acme, "HIDDEN"), ("two", blog, "SHOWN1"), ("three", deleted, "HIDDEN")):
        for label in ("empty-window", dashed(project).strip("-")):
            home.write(f".cursor/projects/{label}/agent-transcripts/{session}/{session}.jsonl", jsonl([{"text": mark}]))
        row = {"key": f"bubbleId:{session}:1", "value": {"type": 1, "text": f"{mark} row"}}
        with home.as_owner():
            homes.insert(home.path / CURSOR / "globalStorage/state.vscdb", cursorDiskKV=[row])
    for project, mark in ((acme, "HIDDEN"), (blog, "SHOWN2")):
        chat = home.path / ".cursor/chats" / md5(bytes(project)).hexdigest() / project.name / "store.db"
        with home.as_owner():
            chat.parent.mkdir(parents=True)
            with closing(sqlite3.connect(chat)) as db, db:
                db.execute("CREATE TABLE blobs (id, data)")
                db.execute("INSERT INTO blobs VALUES ('a', ?)", [json.dumps({"role": "user", "content": mark})])
    sentinel.scan()
    text = stored(sentinel)
    shown = ["SHOWN0", "SHOWN1 row", "SHOWN2"]
    assert [mark for mark in ("HIDDEN", "WAITS", *shown) if mark in text] == shown
