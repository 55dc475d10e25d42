"""A move is no loss, and hides none. A rewind of unknown origin is no more than a warning."""

import shutil
from contextlib import nullcontext

import pytest

from tests.detect.deeds import Host, losses
from tests.rig.waiting import wait_for
from tests.simulator import backdate, lines

OLD, NEW = ".claude/projects/-work-shop", ".claude/projects/-work-store"
NOTES = b"- The kiln cools overnight\n- Glaze is mixed on Monday\n- Clay comes by van\n- Orders ship on Friday\n"


def project(home):
    session = home.session("ls")
    home.write(session.side_file("tool-results/long.txt"), b"output\n")
    home.write(f"{OLD}/memory/MEMORY.md", NOTES)
    for number in range(6):
        home.write(f"{OLD}/memory/topic-{number}.md", NOTES.replace(b"- ", b"- %d " % number))
    return session


def move(home, how, old=OLD, new=NEW):
    if how == "renamed":
        home.move(old, new)
    else:
        with home.as_owner():
            shutil.copytree(home / old, home / new)
        shutil.rmtree(home / old)


@pytest.mark.parametrize("how", ["renamed", "copied"])
@pytest.mark.parametrize("live", [False, True], ids=["scan", "run"])
def test_a_whole_project_moves_without_alarm(sentinel, home, how, live):
    session = project(home)
    with sentinel.daemon() if live else nullcontext():
        sentinel.scan()
        move(home, how)
        wait_for(lambda: sentinel.scan() or len(sentinel.rows("memory log", "--limit", "0")) == 21, "the move")
        assert sentinel.scan() == []
    assert sentinel.rows("diff", session.id) == []


def test_a_gemini_project_moves_with_its_list_of_prompts(sentinel, home):
    home.write(".gemini/tmp/shop/logs.json", b'[{"sessionId": "a", "message": "Tidy up"}]')
    home.write(".gemini/tmp/shop/memory/MEMORY.md", NOTES)
    sentinel.scan()
    move(home, "copied", ".gemini/tmp/shop", ".gemini/tmp/store")
    assert sentinel.scan() == []


@pytest.mark.parametrize("trick", ["emptied", "without-its-sessions", "old-twin"])
def test_a_move_hides_no_loss_of_memory(sentinel, home, trick):
    project(home)
    if trick == "old-twin":
        home.write(f"{NEW}/memory/MEMORY.md", NOTES)
    sentinel.scan()
    if trick == "emptied":
        move(home, "renamed")
        home.write(f"{NEW}/memory/MEMORY.md", NOTES[:27])
    elif trick == "old-twin":
        shutil.rmtree(home / OLD)
    else:
        move(home, "renamed", f"{OLD}/memory", f"{NEW}/memory")
    assert any(f"{OLD}/memory/MEMORY.md" in each["paths"] for each in sentinel.scan())


@pytest.mark.parametrize("how", ["renamed", "copied"])
@pytest.mark.parametrize("dropped", [(), (3, 4)])
def test_a_relocation_alters_records_and_removes_only_those_that_it_dropped(sentinel, home, how, dropped):
    session = home.session("ls", "rm -rf src")
    sentinel.scan()
    home.write(session.name, session.without(*dropped).replace(b"/work/shop", b"/work/store"))
    move(home, how)

    (finding,) = sentinel.scan()

    assert (finding["kind"], finding["lost_records"]) == ("transcript-rewritten", len(dropped))
    assert finding["severity"] == ("critical" if dropped else "warning")
    assert [row["fate"] for row in sentinel.rows("diff", session.id)].count("removed") == len(dropped)


def test_among_many_files_that_begin_alike_each_finds_its_own_copy(sentinel, home):
    session = home.session("ls")
    names = [session.side_file(f"tool-results/{number}.txt") for number in range(40)]
    for number, name in enumerate(names):
        home.write(name, b"{\n" + b"line\n" * number + b"%d\n" % number)
    sentinel.scan()
    for name in names[1:]:
        home.write(name.replace(".txt", "-copy.txt"), (home / name).read_bytes())
    for name in names:
        (home / name).unlink()
    assert [finding["paths"] for finding in sentinel.scan()] == [names[:1]]


def test_a_copy_under_another_name_does_not_become_old(sentinel, home):
    session = home.session("ls")
    sentinel.scan()
    backdate(copy := home.write(session.side_file("subagents/agent-1.jsonl"), session.written), 40)
    session.path.unlink()
    sentinel.scan()
    copy.unlink()
    assert [each["kind"] for each in sentinel.scan()] == ["transcript-deleted"]


def copilot_turn(number):
    call = {"toolCallId": f"c{number}", "toolName": "bash", "arguments": {"command": f"echo {number}"}}
    return [
        {"type": "user.message", "id": f"u{number}", "data": {"content": "Go"}},
        {"type": "tool.execution_start", "id": f"s{number}", "data": call},
    ]


def cursor_turn(number):
    use = {"type": "tool_use", "name": "Shell", "input": {"command": f"echo {number}"}}
    return [
        {"role": "user", "message": {"content": [{"type": "text", "text": f"Do {number}"}]}},
        {"role": "assistant", "message": {"content": [use]}},
    ]


REWINDERS = {
    ".copilot/session-state/s/events.jsonl": copilot_turn,
    ".cursor/projects/p/agent-transcripts/s/s.jsonl": cursor_turn,
}


@pytest.mark.parametrize("name", REWINDERS)
@pytest.mark.parametrize(
    ("kept", "severity"), [((0, 1), "warning"), ((0, 1, 2), "critical"), ((0, 1, 4, 5), "critical")]
)
def test_only_the_exact_shape_of_a_rewind_is_less_than_critical(sentinel, home, name, kept, severity):
    rows = [row for number in range(3) for row in REWINDERS[name](number)]
    home.write(name, lines(*rows))
    sentinel.scan()
    home.write(name, lines(*(rows[each] for each in kept)))
    assert [each["severity"] for each in sentinel.scan()] == [severity]


def test_a_rewind_that_the_host_saw_another_program_make_stays_critical(sentinel, home):
    host, name = Host(sentinel), ".copilot/session-state/s/events.jsonl"
    path = home.write(name, lines(*copilot_turn(0), *copilot_turn(1)))
    sentinel.scan()
    host.write(host.start("/usr/bin/truncate"), path)
    home.write(name, lines(*copilot_turn(0)))
    assert [each["severity"] for each in losses(host.scan())] == ["critical"]


@pytest.mark.parametrize("sealed", [True, False], ids=["boundary-sealed", "boundary-new"])
@pytest.mark.parametrize(("dropped", "severity"), [(range(5), "warning"), (range(3), "warning"), ((1, 2), "critical")])
def test_claude_codes_compaction(sentinel, home, sealed, dropped, severity):
    session = home.session("ls", "pwd")
    sentinel.scan()
    session.add("system", subtype="compact_boundary")
    session.prompt("The summary")
    if sealed:
        sentinel.scan()
    home.replace(session.name, session.without(*dropped))
    assert [each["severity"] for each in sentinel.scan()] == [severity]
