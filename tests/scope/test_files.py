import json
import os
import shutil
import uuid

import pytest

from tests.rig.waiting import wait_for
from tests.scope.projects import EXCLUDING, dashed, everything, prompt, stored
from tests.simulator import lines


def write_both_kinds(home, acme, blog):
    """Returns the marks that must not be stored, and those that must."""
    hidden = (acme, home.folder("clients/acme/api"), home.link("shortcut", acme))
    shown = (blog, home.folder("clients/acme-two"))
    marks = [[mark for each in group for mark in everything(home, each, uuid.uuid4().hex)] for group in (hidden, shown)]
    return marks[0], marks[1]


def found(sentinel, marks):
    text = stored(sentinel)
    return [mark for mark in marks if mark in text]


def test_a_scan_stores_nothing_of_an_excluded_project_and_all_of_the_others(sentinel, home, acme, blog):
    hidden, shown = write_both_kinds(home, acme, blog)
    assert sentinel.scan() == []
    assert (found(sentinel, hidden), found(sentinel, shown)) == ([], shown)
    assert "acme-api" not in stored(sentinel)


def test_the_daemon_stores_nothing_of_an_excluded_project_and_all_of_the_others(sentinel, home, acme, blog):
    with sentinel.daemon():
        hidden, shown = write_both_kinds(home, acme, blog)
        wait_for(lambda: found(sentinel, shown) == shown, "the other projects' files")
        assert sentinel.scan() == []
    assert found(sentinel, hidden) == []


def test_an_exclusion_can_be_added_and_removed_with_no_finding(sentinel, home, acme, blog):
    sentinel.configure("")
    early = everything(home, acme, "early")
    assert sentinel.scan() == []
    sentinel.configure(EXCLUDING)
    hidden, shown = everything(home, acme, "late"), everything(home, blog, "blog")
    for path in home.path.glob(".claude/projects/*acme/*.jsonl"):
        home.append(path, lines({"text": "appended"}))
    assert sentinel.scan() == []
    assert found(sentinel, [*early, *hidden, *shown, "appended"]) == [*early, *shown]
    sentinel.configure("")
    assert sentinel.scan() == []
    assert found(sentinel, hidden) == hidden


def test_projects_with_one_folder_name_are_told_apart_by_their_records(sentinel, home):
    sentinel.configure('excluded_projects = ["~/work/日本"]')
    for name in ("日本", "中国"):
        project = home.folder(f"work/{name}")
        folder = f".claude/projects/{dashed(project)}"
        home.write(f"{folder}/{ord(name[0])}.jsonl", lines({"cwd": str(project)}))
        home.write(f"{folder}/{ord(name[0])}/tool-results/a.txt", name.encode())
    home.write(f"{folder}/memory/MEMORY.md", b"of both")
    assert "whether the project is excluded: 1 file of claude-code" in sentinel("scan", "--home", home.path).stderr
    assert sorted(sentinel.restored().values()) == sorted([lines({"cwd": str(project)}), "中国".encode()])


def test_cursor_s_note_of_its_folder_tells_namesakes_apart(sentinel, home, acme):
    home.folder("clients/acme/two")
    other = home.folder("clients/acme-two")
    folder = f".cursor/projects/{dashed(other).strip('-')}"
    home.write(f"{folder}/agent-transcripts/a/a.jsonl", lines({"role": "user"}))
    sentinel.scan()
    assert sentinel.restored() == {}
    home.write(f"{folder}/.workspace-trusted", json.dumps({"workspacePath": str(other)}).encode())
    sentinel.scan()
    assert list(sentinel.restored()) == [f"{folder}/agent-transcripts/a/a.jsonl"]


@pytest.mark.parametrize("is_excluded", [True, False])
def test_a_file_that_goes_before_its_project_is_known_is_not_lost(sentinel, home, acme, blog, is_excluded):
    with sentinel.daemon():
        plan = home.write(".copilot/session-state/one/plan.md", b"the plan")
        wait_for(lambda: any("1 file of copilot-cli" in note for note in sentinel.notes()), "the note")
        plan.unlink()
        start = {"type": "session.start", "data": {"context": {"cwd": str(acme if is_excluded else blog)}}}
        home.write(".copilot/session-state/one/events.jsonl", lines(start))
        wait_for(lambda: not any("1 file of copilot-cli" in note for note in sentinel.notes()), "the note's end")
        sentinel.scan()
    assert ("the plan" in stored(sentinel)) is not is_excluded


def test_a_session_cannot_hide_by_naming_an_excluded_folder_later(sentinel, home, acme, blog):
    edited, moved = (home.session("ls", project=str(blog)) for _ in range(2))
    sentinel.scan()
    home.write(edited.name, edited.written.replace(bytes(blog), bytes(acme)))
    home.write(edited.side_file("tool-results/a.txt"), b"a result")
    moved.project, name = str(acme), f".claude/projects/{dashed(acme)}/{moved.id}.jsonl"
    home.move(moved.name, name)
    moved.name = name
    moved.run("make after-cd")
    assert [(each["kind"], each["session"]) for each in sentinel.scan()] == [("transcript-rewritten", edited.id)]
    assert found(sentinel, ["a result", "after-cd"]) == ["a result", "after-cd"]


def test_a_loss_is_not_hidden_by_editing_gemini_s_note_of_its_folder(sentinel, home, acme, blog):
    everything(home, blog, "blog")
    sentinel.scan()
    (note,) = home.path.glob(".gemini/tmp/*/.project_root")
    note.write_bytes(bytes(acme))
    shutil.rmtree(note.parent / "chats")
    assert [(each["kind"], each["agent"]) for each in sentinel.scan()] == [("transcript-deleted", "gemini-cli")]


def test_links_and_imports_bring_in_nothing_of_an_excluded_project(sentinel, home, acme, blog):
    home.write(acme / "notes.md", b"HIDDEN")
    home.write(blog / "CLAUDE.md", b"SHOWN\n@../clients/acme/notes.md\n")
    home.link("blog/AGENTS.md", acme / "notes.md")
    home.link(".claude/rules", acme)
    home.session("ls", project=str(blog))
    session = home.session("ls", project=str(acme))
    home.link(session.side_file("HIDDEN"), "/usr")
    os.mkfifo(session.path.with_name("HIDDEN.jsonl"))
    assert sentinel.scan() == []
    assert found(sentinel, ["SHOWN", "HIDDEN"]) == ["SHOWN"]


def test_in_a_copied_home_the_records_name_its_former_place(sentinel, home, acme):
    home.session("echo HIDDEN", project="/home/ann/clients/acme/api")
    home.session("echo SHOWN", project="/home/ann/clients/other")
    sentinel.scan()
    assert found(sentinel, ["SHOWN", "HIDDEN"]) == ["SHOWN"]


def test_gemini_s_first_message_names_a_folder_that_nothing_else_does(sentinel, home, acme, blog):
    for slug, project in (("hidden", acme / "gone"), ("shown", blog)):
        text = f"<session_context>\nThis is the Gemini CLI.\n- **Workspace Directories:**\n  - {project}\n- More"
        rows = {"sessionId": slug, "projectHash": "0" * 64}, {"$set": {"messages": [{"content": [{"text": text}]}]}}
        home.write(f".gemini/tmp/{slug}/chats/session-1-{slug}.jsonl", lines(*rows))
        home.write(f".gemini/tmp/{slug}/memory/MEMORY.md", b"- A fact")
    sentinel.scan()
    assert [name.split("/")[2] for name in sentinel.restored()] == ["shown", "shown"]


def test_a_name_beyond_ascii_is_excluded_in_any_locale(sentinel, home, blog):
    sentinel.configure('excluded_projects = ["~/café"]')
    sentinel.env |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    project = home.folder("café")
    hidden = home.session("echo HIDDEN", project=str(project))
    prompt(home, project, hidden.id, "HIDDEN")
    home.session("echo SHOWN", project=str(blog))
    assert sentinel.scan() == []
    assert found(sentinel, ["SHOWN", "HIDDEN"]) == ["SHOWN"]
