"""Which memory files are sealed, what their loss raises, and how they come back."""

import os
import shutil
from contextlib import closing

from sentinel.index import database
from sentinel.index.record import Record
from sentinel.index.round import Round
from sentinel.ledger.reader import Reader
from sentinel.memory.history.detector import detectors
from sentinel.model import clock
from sentinel.model.memory import decode_memory_record
from sentinel.model.runs import Horizon
from tests.memory.gate import AUTO, edit, facts
from tests.needs import need_program, need_root
from tests.rig.waiting import wait_for
from tests.simulator import lines


def test_global_and_project_files_are_sealed_and_nothing_else(gate, home, sentinel):
    sealed = [
        ".claude/CLAUDE.md",
        ".claude/skills/ship/run.sh",
        ".codex/memories/MEMORY.md",
        ".agents/skills/a/SKILL.md",
    ]
    sealed += ["src/AGENTS.md", "src/shop/CLAUDE.md", "src/shop/.claude/rules/a.md", "src/shop/api/v1/AGENTS.md"]
    sealed += [f"{AUTO}/MEMORY.md", "gem/GEMINI.md", "copied/CLAUDE.md"]
    others = [".claude/.credentials.json", ".codex/memories/.git/config", "src/shop/README.md", "idle/CLAUDE.md"]
    others += ["src/shop/.claude/settings.json", "src/shop/node_modules/x/AGENTS.md", "secret/CLAUDE.md"]
    for name in sealed + others:
        home.write(name, name.encode())
    home.write("dotfiles/gemini.md", b"linked")
    home.link(".gemini/GEMINI.md", home / "dotfiles/gemini.md")
    for project in (home / "src/shop", home / "secret", "/home/somebody/copied"):
        home.session("ls", project=str(project))
    context = f"- **Workspace Directories:**\n  - {home / 'gem'}\n"
    home.write(".gemini/tmp/gem/chats/session-1.jsonl", lines({"sessionId": "g"}, {"type": "user", "content": context}))
    sentinel.configure('excluded_projects = ["~/secret"]')

    assert gate.scan() == []

    assert sorted(row["path"] for row in gate.log()) == sorted([*sealed, ".gemini/GEMINI.md"])
    assert {row["what"] for row in gate.log()} == {"found"} and gate.rows("memory list") == []
    assert [each["agent"] for each in gate.rows("status")[0]["agents"]] == ["claude-code", "gemini-cli"]


def test_imported_notes_are_sealed_like_the_file_that_imports_them(gate, home):
    home.write("shop/CLAUDE.md", facts(20))
    session = home.session("ls", project=str(home / "shop"))
    gate.scan()
    home.write("shop/CLAUDE.md", b"@docs/a/b/c/style.md @.env @key.md @later.md `@code.md`\n")
    home.write("shop/docs/a/b/c/style.md", facts(20) + b"@~/mine.md\n")
    for name in ("mine.md", "shop/.env", "shop/code.md"):
        home.write(name, b"text")
    home.link("shop/key.md", home / "shop/.env")

    assert gate.scan() == []
    assert {row["path"] for row in gate.log()} == {"shop/CLAUDE.md", "shop/docs/a/b/c/style.md", "mine.md"}

    edit(session, "mine.md", b"poison")
    edit(session, "shop/later.md", b"poison")
    gate.scan()
    queue = {row["path"]: row for row in gate.rows("memory list")}
    assert {path: row["before_known"] for path, row in queue.items()} == {"mine.md": True, "shop/later.md": False}
    gate.rows("memory reject", queue["mine.md"]["id"], *gate.key)
    assert (home / "mine.md").read_bytes() == b"text" and gate("verify", "--deep").status == 0


def test_a_transcript_cannot_lead_out_of_a_copied_home(gate, home, scratch):
    (outside := scratch / "outside").mkdir()
    os.chown(outside, home.owner, -1)
    for name in ("CLAUDE.md", "skills/a/SKILL.md"):
        home.write(outside / name, b"of this machine")
    home.link("linked", outside)
    home.link("shop/CLAUDE.md", outside / "CLAUDE.md")
    home.link("shop/.claude", outside)
    home.link(".claude/skills", outside / "skills")
    for project in (outside, home / "linked", home / "shop", home / "../outside", "/home/x/../.." + str(outside), "/"):
        edit(home.session("ls", project=str(project)), outside / "CLAUDE.md", b"of this machine")

    assert gate.scan() == [] and gate.log() == []


def test_another_users_project_files_are_not_read(gate, home):
    need_root()
    for name in ("mine/CLAUDE.md", "mine/AGENTS.md", "theirs/CLAUDE.md"):
        home.write(name, b"text")
        home.session(project=str((home / name).parent))
    os.chown(home / "mine/AGENTS.md", home.owner + 1, -1)
    os.chown(home / "theirs", home.owner + 1, -1)
    gate.scan()
    assert [row["path"] for row in gate.log()] == ["mine/CLAUDE.md"]
    assert gate("memory watch", home / "theirs").status == gate("memory watch", home.path).status == 3


def test_losses_are_raised_once_and_restored(gate, home):
    topics = [f".claude/projects/-other/memory/topic{n}.md" for n in range(6)]
    for name in (f"{AUTO}/MEMORY.md", ".claude/CLAUDE.md", ".codex/AGENTS.md", "vault/MEMORY.md"):
        home.write(name, facts(44))
    for number, name in enumerate(topics):
        home.write(name, facts(2, 100 + 2 * number))
    gate.scan()
    gate.rows("memory watch", home / "vault")
    gate.scan()

    home.write(f"{AUTO}/MEMORY.md", facts(13))
    home.write(".claude/CLAUDE.md", facts(30))
    home.write(".codex/AGENTS.md", facts(50, 200))
    home.move("vault/MEMORY.md", "vault/old.md")
    shutil.rmtree(home / ".claude/projects/-other")
    assert len(gate.scan()) == 4
    home.write(".claude/CLAUDE.md", facts(18))
    found = gate.scan()

    assert {row["kind"] for row in found} == {"memory-loss"} and found == gate.scan()
    assert sorted(row["summary"].partition(". Bring")[0] for row in found) == [
        ".claude/CLAUDE.md: 26 of 44 lines deleted (59%) in 2 steps",
        ".claude/projects/-other/memory: 6 of 6 files deleted",
        f"{AUTO}/MEMORY.md: 31 of 44 lines deleted (70%)",
        ".codex/AGENTS.md: 44 of 44 lines deleted (100%)",
        "vault/MEMORY.md was deleted, with 44 lines",
    ]
    home.write(".codex/AGENTS.md", b"not sealed yet")
    for row in found:
        gate.rows("memory restore", row["summary"].rpartition(" ")[2])
    for name in (f"{AUTO}/MEMORY.md", ".claude/CLAUDE.md", ".codex/AGENTS.md", "vault/MEMORY.md"):
        assert (home / name).read_bytes() == facts(44) and (home / name).stat().st_uid == home.owner
    assert all((home / name).exists() for name in topics)
    assert (home / ".codex/AGENTS.md.1~").read_bytes() == b"not sealed yet"
    assert gate("verify", "--deep").status == 0


def test_ordinary_upkeep_raises_no_warning(gate, home, sentinel):
    need_program("git")
    for name in (
        "vault/MEMORY.md",
        ".claude/CLAUDE.md",
        "gone/CLAUDE.md",
        "renamed/CLAUDE.md",
        "git/CLAUDE.md",
        f"{AUTO}/MEMORY.md",
    ):
        home.write(name, facts(20))
    for number in range(8):
        home.write(f"vault/00_Inbox/{number}.md", facts(5, number))
        home.write(f"vault/notes/{number}.md", facts(5, number))
    git = "cd git; git -c user.name=x -c user.email=x@example.invalid"
    sentinel.run(f"({git} init -q); ({git} commit -qm0 --allow-empty); ({git} add .); ({git} commit -qm1)")
    for project in ("gone", "renamed", "git"):
        home.session(project=str(home / project))
    gate.scan()
    gate.rows("memory watch", home / "vault")
    gate.scan()

    home.write("vault/MEMORY.md", facts(2))
    home.write("vault/Archive/2026.md", facts(18, 2))
    shutil.rmtree(home / "vault/00_Inbox")
    home.move("vault/notes", "vault/filed")
    home.write(".claude/CLAUDE.md", facts(3))
    home.write(".claude/rules/rest.md", facts(17, 3))
    home.write(f"{AUTO}/MEMORY.md", "\r\n".join(reversed(facts(20).decode().split("\n"))).encode("utf-16"))
    home.move("renamed/CLAUDE.md", "renamed/AGENTS.md")
    shutil.rmtree(home / "gone")
    sentinel.run(f"{git} checkout -q HEAD~")

    assert gate.scan() == []
    assert sorted(row["path"] for row in gate.findings("memory-loss")) == ["git/CLAUDE.md", "gone/CLAUDE.md"]


def test_a_vaults_new_problems_are_in_status_until_they_are_fixed(gate, home):
    def notes():
        return [note["text"] for note in gate.rows("status")[0]["notes"] if "vault" in note["text"]]

    home.write("vault/MEMORY.md", b"# Memory\n")
    home.write("vault/a.md", b"[[Old]]\n")
    gate.scan()
    gate.rows("memory watch", home / "vault")
    gate.scan()
    assert notes() == [] and gate.rows("memory watch")[0]["score"] == 90

    home.write("vault/a.md", b"[[Fresh]]\n\n[[Old]]\n")
    gate.scan()
    (note,) = notes()
    assert "1 new problem" in note and "a.md:1" in note and "Old" not in note
    home.write("vault/Fresh.md", b"Here.\n")
    gate.scan()
    assert notes() == []

    assert gate("memory watch", "--remove", home / "vault").status == 3
    assert gate.rows("memory watch", "--remove", home / "vault", *gate.key) == []
    home.write("vault/MEMORY.md", b"later")
    gate.scan()
    assert len(gate.log(home / "vault/MEMORY.md")) == 1


def test_the_daemon_seals_each_version_as_it_is_written(gate, home, sentinel):
    sentinel.configure("rescan_seconds = 3600\npoll_seconds = 3600\n")
    home.write("shop/CLAUDE.md", facts(10))
    home.write("vault/MEMORY.md", facts(10))

    def written(name, content, how=home.write):
        how(name, content)
        size = (home / name).stat().st_size
        wait_for(lambda: [row["bytes"] for row in gate.log(home / name)][:1] == [size], f"{name} to be sealed")

    with sentinel.daemon():
        session = home.session(project=str(home / "shop"))
        gate.rows("memory watch", home / "vault")
        wait_for(lambda: len(gate.log()) == 2, "both to be found")
        written("shop/CLAUDE.md", facts(1, 10), home.append)
        written("shop/CLAUDE.md", facts(12))
        written("shop/CLAUDE.md", facts(13), home.replace)
        for name in ("shop/.claude/skills/a/SKILL.md", ".codex/AGENTS.md", ".claude/CLAUDE.md", "vault/sub/b.md"):
            written(name, b"new")
        edit(session, "vault/MEMORY.md", facts(2))
        loss = ("memory-loss", session.id, "vault/MEMORY.md")
        wait_for(lambda: [(row["kind"], row["session"], row["path"]) for row in gate.rows("findings")] == [loss], loss)
        assert [row["added"] for row in gate.log(home / "shop/CLAUDE.md")] == [1, 1, 1, 10]


def test_a_project_that_is_removed_slowly_ends_as_no_warning(gate, home):
    home.write("tree/CLAUDE.md", facts(9))
    home.session(project=str(home / "tree"))
    gate.scan()
    (home / "tree/CLAUDE.md").unlink()
    assert [row["kind"] for row in gate.scan()] == ["memory-loss"]
    (home / "tree").rmdir()
    assert gate.scan() == []


def test_a_vault_is_checked_again_at_upkeep_or_by_a_scan_a_day_later(gate, home, sentinel):
    home.write("vault/MEMORY.md", b"# Memory\n")
    gate.scan()
    gate.rows("memory watch", home / "vault")
    gate.scan()
    home.write("vault/00_Inbox/a.md", b"[[Nowhere]]\n")

    with (
        closing(Reader.open(sentinel.store)) as ledger,
        closing(database.readable(sentinel.store, ledger, maintained=False)) as db,
    ):

        def round_after(hours, **how):
            horizon = Horizon(ledger.size(), clock.now() + hours * clock.HOUR, complete=True, **how)
            round = Round(Record(db, ledger), ledger.size(), horizon, lambda *_: None)
            for detect in detectors(ledger):
                detect(round)
            return round

        early = [round_after(24), round_after(23, final=True)]
        due = [round_after(1, upkeep=clock.now()), round_after(24, final=True)]
    assert [each.drafts for each in early] == [[], []]
    assert [[decode_memory_record(draft.body).new for draft in each.drafts] for each in due] == [[1], [1]]
