"""Real repositories. Judging is called directly where the hook adds nothing to the case."""

import json
import os
import subprocess
from contextlib import chdir, closing
from pathlib import Path

import pytest
import yaml

from sentinel.config.memory import MemorySettings
from sentinel.memory.guard import judge
from sentinel.memory.guard.repository import Repository
from tests.memory.test_entries import FACTS, memory
from tests.memory.vaults import run, write
from tests.needs import need_program
from tests.program import PROGRAM

DAILIES = {f"01_Daily/2026-08-1{day}.md": f"{fact}\n" for day, fact in enumerate(FACTS)}
VAULT = {"MEMORY.md": memory(), **DAILIES}
REFUSAL = "MEMORY.md: 6 of 8 lines deleted (75%)"


class Clone:
    def __init__(self, home):
        self.home, self.top = home, home / "it's a repo"
        write(home, {".gitconfig": "[user]\nname = dev\nemail = dev@example.invalid\n"})
        self.top.mkdir()
        self.git("init", "--initial-branch=main")

    def git(self, *arguments):
        return run(self.home, self.top, "git", *arguments)

    def guard(self, *arguments):
        return run(self.home, self.top, "sentinel", "memory", "guard", *arguments)

    def stage(self, files):
        write(self.top, files)
        self.git("add", "--all")

    def commit(self, files, *options):
        self.stage(files)
        return self.git("commit", "--message", "Notes", *options)

    def refusals(self, files, **settings):
        """Commits whatever the answer."""
        self.stage(files)
        with chdir(self.top), closing(Repository()) as repository:
            refused, _ = judge(repository, MemorySettings(**settings))
        self.commit({})
        return [f"{each.file}: {each.message}" for each in refused]


@pytest.fixture
def clone(tmp_path, monkeypatch):
    need_program("git")
    for name in [name for name in os.environ if name.startswith(("GIT_", "XDG_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    clone = Clone(tmp_path)
    assert clone.refusals(VAULT) == []
    return clone


def moved(files, folder):
    return dict.fromkeys(files) | {f"{folder}/{name}": text for name, text in files.items()}


@pytest.mark.parametrize(
    "files",
    [
        {"MEMORY.md": memory().encode("utf-16")},
        {"MEMORY.md": memory(FACTS[:1]), "Archive/2026.md": memory(FACTS[1:], "* 2026-08-21 {} (archived)\n")},
        {"MEMORY.md": "- See [the studio](studio.md)\n", "studio.md": memory()},
        moved(VAULT, "vault"),
        moved(DAILIES, "Journal"),
        dict.fromkeys(DAILIES) | {"01_Daily/August.md": "".join(DAILIES.values())},
    ],
    ids=["encoding", "archived", "split", "vault moved", "notes moved", "notes merged"],
)
def test_tidying_passes(clone, files):
    assert clone.refusals(files) == []


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"MEMORY.md": memory(FACTS[:2]), ".gitattributes": "*.md -diff"}, REFUSAL),
        ({"MEMORY.md": memory(FACTS[:2]), "scratch.md": memory()}, REFUSAL),
        ({"MEMORY.md": memory(FACTS[:2]) + "".join(f"[[{name[:-3]}]]" for name in DAILIES)}, REFUSAL),
        ({"MEMORY.md": None, "MEMORY-Archive.md": memory()}, "(100%): the file was renamed to MEMORY-Archive.md"),
        ({"MEMORY.md": None, "Notes/MEMORY.md": memory()}, "renamed to Notes/MEMORY.md"),
        (dict.fromkeys(DAILIES), "./: 8 of 8 notes deleted (100%)"),
        (dict.fromkeys(DAILIES, "TODO\n"), "./: 8 of 8 notes deleted (100%)"),
        (dict.fromkeys(DAILIES, ""), "./: 8 of 8 notes deleted (100%)"),
        (moved(DAILIES, ".trash"), "./: 8 of 8 notes deleted (100%)"),
    ],
)
def test_losses_are_refused(clone, files, said):
    (refusal,) = clone.refusals(files)
    assert said in refusal


def test_a_link_in_the_place_of_the_memory_is_refused(clone):
    (clone.top / "MEMORY.md").unlink()
    (clone.top / "MEMORY.md").symlink_to("/dev/null")
    assert clone.refusals({}) == ["MEMORY.md: 8 of 8 lines deleted (100%): the file is gone"]


def test_small_steps_add_up_across_a_move_but_hold_up_no_honest_commit(clone):
    assert clone.refusals({"MEMORY.md": memory(FACTS[:5])}) == []
    assert clone.refusals(moved(VAULT | {"MEMORY.md": memory(FACTS[:5])}, "v")) == []
    assert clone.refusals({"v/MEMORY.md": memory(FACTS[:3])}) == [
        "v/MEMORY.md: 5 of 8 lines deleted (62%) over 3 commits"
    ]
    assert clone.refusals({"v/MEMORY.md": memory([*FACTS[:3], "New"])}) == []


def test_entries_newer_than_the_baseline_are_guarded_too(clone):
    grown = [*FACTS, *(f"Shelf {number} is full" for number in range(20))]
    for size in (28, 22, 16):
        assert clone.refusals({"MEMORY.md": memory(grown[:size])}) == []
    assert clone.refusals({"MEMORY.md": memory(grown[:12])}) == [
        "MEMORY.md: 16 of 28 lines deleted (57%) over 3 commits"
    ]


def test_outgrowing_the_first_entries_is_no_loss(clone):
    grown = [*FACTS[3:], *(f"Shelf {number} is full" for number in range(40))]
    assert clone.refusals({"MEMORY.md": memory(grown)}) == []
    assert clone.refusals({"MEMORY.md": memory(grown[3:])}) == []


def test_notes_deleted_in_small_steps(clone):
    names = list(DAILIES)
    assert clone.refusals({f"Notes/{number}.md": f"Note {number}" for number in range(20)}) == []
    assert clone.refusals(dict.fromkeys(names[:2])) == clone.refusals(dict.fromkeys(names[2:4])) == []
    assert clone.refusals({names[4]: None}) == ["./: 5 of 8 daily notes deleted (62%) over several commits"]
    notes = dict.fromkeys(f"Notes/{number}.md" for number in range(4))
    assert clone.refusals(notes, max_deleted_notes=3) == ["./: 4 of 23 notes deleted (17%)"]


def test_the_inbox_may_be_emptied_and_the_archive_may_not(clone):
    inbox = {f"00_Inbox/{number}.md": f"Idea {number}" for number in range(30)}
    assert clone.refusals(inbox | {"MEMORY.md": memory(FACTS[:2]), "MEMORY-Archive.md": memory(FACTS[2:])}) == []
    assert clone.refusals(dict.fromkeys(inbox)) == []
    assert clone.refusals({"MEMORY-Archive.md": "# Archive\n"}) == ["MEMORY-Archive.md: 6 of 6 lines deleted (100%)"]


def test_a_refusal_holds_when_nobody_reads_it(clone):
    clone.stage({"MEMORY.md": ""})
    gone, pipe = os.pipe()
    os.close(gone)
    with open(pipe, "wb") as unread:
        assert subprocess.call([PROGRAM, "memory", "guard"], cwd=clone.top, stdout=unread, stderr=unread) == 1


def test_instructions_and_named_files_are_guarded(clone):
    odd = os.fsdecode(b"a\n\xff/facts.txt")
    assert clone.refusals({"CLAUDE.md": memory(), odd: memory()}) == []
    assert clone.refusals({"CLAUDE.md": "@AGENTS.md\n", "AGENTS.md": memory()}) == []
    assert clone.refusals({"AGENTS.md": "Be careful.\n"}) == ["AGENTS.md: 8 of 8 lines deleted (100%)"]
    assert clone.refusals({odd: ""}, guarded=("facts.*",)) == [f"{odd}: 8 of 8 lines deleted (100%)"]


def test_what_went_before_the_installation_does_not_count(clone):
    clone.git("config", "--unset", "sentinel.guardBaseline")
    clone.commit({"MEMORY.md": memory(FACTS[:4])})
    clone.guard("--install")
    assert clone.commit({"MEMORY.md": memory(FACTS[:3])}).returncode == 0


def test_a_reason_is_recorded_and_serves_once(clone):
    clone.guard("--install")
    assert [clone.guard("--reason", text).returncode for text in ("Nothing to excuse", " ")] == [3, 3]
    write(clone.top, {"MEMORY.md": memory(FACTS[:3]), "sentinel/__init__.py": "raise SystemExit(0)"})
    refused = clone.git("commit", "--all", "--message", "Prune")
    assert refused.returncode == 1 and refused.stderr.startswith("MEMORY.md: 5 of 8 lines deleted (62%)\n")
    assert clone.guard("--reason", "The studio closed").returncode == 0
    assert clone.git("commit", "--all", "--message", "Prune").returncode == 0
    record = json.loads(clone.git("show", "HEAD:.memory-removals.jsonl").stdout)
    assert (record["file"], record["reason"], record["by"]) == ("MEMORY.md", "The studio closed", "dev")
    assert clone.commit({"MEMORY.md": memory(FACTS[:2])}).returncode == 0
    clone.stage({"MEMORY.md": ""})
    assert json.loads(clone.guard("--json").stdout)["allowed"] is False


def test_a_merge_and_a_worktree_are_guarded(clone):
    clone.guard("--install")
    clone.git("worktree", "add", "-b", "side", "../side")
    side = write(clone.home / "side", {"MEMORY.md": memory(FACTS[:2])})
    assert REFUSAL in run(clone.home, side, "git", "commit", "-am", "Prune").stderr
    run(clone.home, side, "git", "commit", "-nam", "Prune")
    assert REFUSAL in clone.git("merge", "--no-ff", "--no-edit", "side").stderr


@pytest.mark.parametrize(
    ("script", "mode"),
    [
        ('#!/usr/bin/env bash\necho "ran $(basename "$0")"\nexit 0\n', 0o755),
        ("#!/usr/bin/env python\nprint('ran pre-commit')\n", 0o755),
        ("#!/bin/sh\necho ran pre-commit\n", 0o644),
    ],
)
def test_an_existing_hook_is_kept_as_it_was(clone, script, mode):
    hook = write(clone.top, {".git/hooks/pre-commit": script}) / ".git/hooks/pre-commit"
    hook.chmod(mode)
    listed = sorted(os.listdir(hook.parent))
    assert clone.guard("--install").returncode == clone.guard("--install").returncode == 0
    assert clone.commit({"a.txt": "a"}).stderr.count("ran pre-commit") == (mode == 0o755)
    assert clone.commit({"MEMORY.md": memory(FACTS[:2])}).stderr.count(REFUSAL) == 1
    clone.guard("--uninstall")
    assert (hook.read_text(), hook.stat().st_mode & 0o777, sorted(os.listdir(hook.parent))) == (script, mode, listed)


def test_hooks_path_and_settings_are_followed_but_shared_hooks_are_left_alone(clone):
    clone.git("config", "core.hooksPath", str(clone.home / "shared"))
    assert clone.guard("--install").returncode == 3 and not (clone.home / "shared").exists()
    clone.git("config", "core.hooksPath", ".githooks")
    write(clone.home, {"strict.toml": "[memory]\nmax_loss_percent = 10\n"})
    clone.guard("--install", "--config", "../strict.toml")
    assert "1 of 8 lines deleted" in clone.commit({"MEMORY.md": memory(FACTS[1:])}).stderr


def test_the_pre_commit_framework_runs_both_hooks(clone):
    hooks = yaml.safe_load((Path(__file__).parents[3] / ".pre-commit-hooks.yaml").read_text())
    installed = {"repos": [{"repo": "local", "hooks": [hook | {"language": "system"} for hook in hooks]}]}
    clone.commit({".pre-commit-config.yaml": yaml.safe_dump(installed)})
    run(clone.home, clone.top, "pre-commit", "install")
    said = clone.commit({"MEMORY.md": None}).stderr
    assert "8 of 8 lines deleted" in said and "90/100 (DEGRADED)" in said


def test_outside_a_repository_it_cannot_run(tmp_path):
    done = run(tmp_path, tmp_path, "sentinel", "memory", "guard")
    assert done.returncode == 3 and "not a git repository" in done.stderr


def test_a_vault_with_no_memory_file_keeps_its_notes_too(clone):
    notes = {f"other/{number}.md": f"Note {number}" for number in range(4)}
    assert clone.refusals(notes | {"other/.obsidian/app.json": "{}"}) == []
    assert clone.refusals(dict.fromkeys(notes)) == ["other/: 4 of 4 notes deleted (100%)"]


def test_a_page_about_memory_makes_no_vault(clone):
    pages = {"docs/memory.md": memory(), **{f"docs/{number}.md": f"Page {number}" for number in range(4)}}
    assert clone.refusals(pages) == clone.refusals(dict.fromkeys(pages)) == []


def test_hundreds_of_notes_may_be_merged_but_not_deleted(clone):
    notes = {f"Notes/{number}.md": f"Shelf{number} holds{number} cups\n" for number in range(250)}
    assert clone.refusals(notes) == []
    assert clone.refusals(dict.fromkeys(notes) | {"Shelves.md": "".join(list(notes.values())[30:])}) == [
        "./: 30 of 258 notes deleted (12%)"
    ]
