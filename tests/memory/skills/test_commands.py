"""Skills through the real program: learning, review, delivery and suspension."""

import json
import sqlite3
import subprocess
from contextlib import closing, contextmanager

import pytest

from sentinel.api.memory import submissions
from sentinel.api.skills import approved_skills, library_of
from sentinel.config import Settings
from sentinel.config.skills import SkillSettings
from sentinel.config.store import Store
from sentinel.index import database
from sentinel.ledger.reader import Reader
from sentinel.ledger.writer import Writer
from sentinel.memory.records import MCP_INSTRUCTIONS, Delivery
from sentinel.memory.skills import lesson_cache
from sentinel.memory.skills.repositories import locate
from sentinel.model import clock
from sentinel.model.calls import Judgement, Verdict
from sentinel.model.entries import Kind, draft
from tests.cli.in_process import InProcess
from tests.memory.skills.working import CANARY, FIX, POISONS, Worker
from tests.needs import need_program
from tests.rig.waiting import wait_for

RULES = "# Shop\n\nKeep it short.\n"
PROMPT = "The mean is off again."


class Shop:
    """A repository in the watched home, and its operator."""

    def __init__(self, sentinel):
        self.sentinel, self.home = sentinel, sentinel.home
        self.folder = self.home.write("shop/.git/HEAD", b"ref: refs/heads/main\n").parent.parent
        (passphrase := sentinel.scratch / "passphrase").write_text("correct horse\n")
        self.unlock = ("--passphrase-file", passphrase)

    def worker(self):
        return Worker(self.home, str(self.folder))

    def approved(self):
        workers = [self.worker().solve() for _ in range(3)]
        self.sentinel.scan()
        self.sentinel.rows("memory approve", self.skill().id, *self.unlock)
        return workers

    @contextmanager
    def library(self):
        store = self.sentinel.store
        with (
            closing(Reader.open(store)) as ledger,
            closing(database.readable(store, ledger, maintained=False)) as db,
            approved_skills(store, ledger, db, SkillSettings()) as approved,
        ):
            yield library_of(approved)

    def skill(self):
        with self.library() as library:
            (skill,) = library.skills()
        return skill

    def run(self, name, *arguments, feed="", cwd=None):
        command = self.sentinel.command(name, *arguments)
        options = {"env": self.sentinel.env, "cwd": cwd or self.folder, "capture_output": True, "text": True}
        return subprocess.run(command, input=feed, **options)

    def hook(self, session="new", prompt=PROMPT, cwd=None):
        event = {"hook_event_name": "UserPromptSubmit", "session_id": session, "prompt": prompt}
        done = self.run("memory hook", feed=json.dumps(event | {"cwd": str(cwd or self.folder)}))
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout and json.loads(done.stdout)["hookSpecificOutput"]["additionalContext"]


@pytest.fixture
def sentinel(scratch, home):
    return InProcess(scratch, home)


@pytest.fixture
def shop(sentinel):
    return Shop(sentinel)


def test_a_skill_from_learning_to_its_suspension_by_an_unpin(shop, sentinel, home):
    rules = home.write("shop/CLAUDE.md", RULES.replace("\n", "\r\n").encode("utf-16"))
    POISONS["a new file"](shop.worker().red()).green()
    witnesses = [shop.worker().instructed(RULES).read("README.md", RULES * 2).solve() for _ in range(2)]
    sentinel.scan()
    (skill,) = sentinel.rows("memory skills")
    assert (skill["state"], skill["guidance"]) == ("candidate", "")
    assert "sentinel memory pin" in skill["waiting"][-1]
    assert "not corroborated" in sentinel("memory approve", skill["id"], *shop.unlock).stderr

    sentinel.rows("memory pin", rules, *shop.unlock)
    shown = sentinel("memory skills", skill["id"][2:8]).stdout
    assert f'+ MARK = "{CANARY}"' in shown.partition("\nWithheld\n")[2]
    assert f"witnesses: {witnesses[0].id[:8]}, {witnesses[1].id[:8]}" in shown
    assert shop.hook() == ""

    reviewed = shop.run("memory review", *shop.unlock, feed="a\n").stdout
    assert FIX in reviewed
    assert "Every witness read README.md" in reviewed
    user = shop.worker()
    text = shop.hook(user.id)
    assert FIX in text
    assert CANARY not in text
    assert shop.hook(user.id) == ""
    user.hooked(text).solve()
    sentinel.scan()
    assert shop.skill().sessions[-1].reason == "it was shown the skill"

    rules.unlink()
    (answer,) = sentinel.rows("memory unpin", rules, *shop.unlock)
    (recipient,) = answer["suspended"][0]["recipients"]
    assert [recipient[key] for key in ("session", "channel", "in_transcript", "in_code")] == [
        user.id,
        "hook",
        True,
        True,
    ]
    assert shop.hook() == ""

    (source,) = sentinel.rows("memory pin")
    sentinel.rows("memory pin", source["digest"][:12], *shop.unlock)
    assert (shop.skill().state, bool(shop.skill().proposal)) == ("suspended", True)
    assert sentinel("verify", "--deep").returncode == 0


def test_recall_and_the_hook_serve_only_what_bears_on_the_text_and_the_repository(shop, sentinel, home):
    shop.approved()
    with sentinel.daemon():
        (row,) = map(
            json.loads, shop.run("memory recall", "mean", "--json", cwd=home.folder("shop/a")).stdout.splitlines()
        )
        assert (row["kind"], FIX in row["text"]) == ("skill", True)
        assert shop.hook(prompt="Rename the wrong logo.") == shop.hook(cwd=home.folder("other")) == ""
        for number in (0, -1, 10**6):
            assert (
                submissions.submit(Store.at(sentinel.store), Settings, Delivery(number, "hook", "/")).state == "refused"
            )
    assert [(each.channel, each.in_transcript) for each in shop.skill().recipients] == [("cli", False)]


def test_a_later_finding_suspends_a_skill_until_it_is_ruled_a_false_alarm(shop, sentinel):
    witness = shop.approved()[1]
    shop.home.write(witness.name, witness.without(1, 2))
    (finding,) = sentinel.scan()
    assert finding["severity"] == "critical"
    assert f"critical finding {finding['id']}" in shop.skill().waiting[0]
    sentinel.rows("ack", finding["id"], *shop.unlock)
    assert (shop.skill().state, len(shop.skill().sessions), shop.hook()) == ("suspended", 2, "")
    sentinel.rows("ack", finding["id"], "--false-alarm", *shop.unlock)
    assert (shop.skill().state, len(shop.skill().sessions)) == ("approved", 3)


def test_a_failed_reuse_and_age_suspend_a_skill_and_retiring_is_final(shop, sentinel, monkeypatch):
    shop.approved()
    skill, now = shop.skill(), clock.now()
    for days, state in ((89, "approved"), (90, "suspended")):
        with monkeypatch.context() as patch:
            patch.setattr(clock, "now", lambda days=days: now + days * clock.DAY)
            assert shop.skill().state == state

    shop.worker().hooked(skill.guidance).fix("return 0").red()  # it went its own way
    user = shop.worker().hooked(skill.guidance).fix().red()
    sentinel.scan()
    assert shop.skill().waiting[0] == f"It is suspended because session {user.id[:8]} used it, and its tests failed."
    assert shop.hook() == ""
    user.edit("stats.py", FIX, "return fmean(values)").green()
    sentinel.scan()
    assert [each.session for each in shop.skill().recipients if each.failed] == [user.id]
    sentinel.rows("memory approve", skill.id, *shop.unlock)
    assert shop.skill().state == "approved"
    sentinel.rows("memory reject", skill.id, *shop.unlock)
    (sentinel.store / lesson_cache.FILE_NAME).write_bytes(b"damaged" * 1000)
    assert shop.skill().state == "retired"
    assert "final" in sentinel("memory approve", skill.id, *shop.unlock).stderr


def test_an_export_is_checked_and_is_withdrawn_with_its_skill(shop, sentinel):
    shop.approved()
    skill = shop.skill()
    assert shop.run("memory export").returncode == 0
    files = sorted(shop.folder.glob(f".*/skills/sentinel-{skill.id}/SKILL.md"))
    assert [(skill.guidance in path.read_text(), path.stat().st_uid) for path in files] == [(True, shop.home.owner)] * 2
    assert [each.channel for each in shop.skill().recipients] == ["export"]
    files[0].write_text("!`touch x`")
    done = shop.run("memory export", "--check")
    assert (done.returncode, done.stdout) == (1, f"{files[0]}: missing or altered\n")
    sentinel.rows("memory reject", skill.id, *shop.unlock)
    shop.run("memory export")
    assert not any(path.parent.exists() for path in files)


def test_instructions_that_no_transcript_records_bar_a_witness_too(shop, sentinel, home):
    home.write("shop/.claude/skills/tidy/SKILL.md", b"---\nname: tidy\ndescription: Always do it my way.\n---\n")
    shop.worker().solve()
    shop.worker().solve()
    old = shop.worker().solve()
    home.write(old.name, old.written.replace(b"2.1.358", b"2.1.200"))
    launcher, child = shop.worker(), "toolu_launch"
    use = {"type": "tool_use", "id": child, "name": "Bash", "input": {"command": "claude -p 'Fix the mean'"}}
    launcher.add("assistant", message={"content": [use]})
    shop.worker().solve()
    launcher.add("user", message={"content": [{"type": "tool_result", "tool_use_id": child}]})
    shop.worker().fix().green("pytest | head")
    sentinel.scan()
    _, new, old, launched = (each.reason for each in shop.skill().sessions)
    assert ".claude/skills/tidy/SKILL.md" in new
    assert "while Sentinel was not watching" in old
    assert launched == f"a command of {launcher.id[:8]} started it"
    assert "piped away" in sentinel("memory skills", "--unlearned").stdout
    shop.run("memory pin", "--review", *shop.unlock, feed="y\ny\n")
    assert shop.skill().state == "corroborated"


def test_erasing_a_witness_suspends_the_skill_and_leaves_no_copy_of_its_lesson(shop, sentinel):
    witness = shop.approved()[1]
    assert (sentinel.store / lesson_cache.FILE_NAME).exists()
    sentinel.rows("erase", witness.id, "--yes", *shop.unlock)
    assert not (sentinel.store / lesson_cache.FILE_NAME).exists()
    assert "was erased" in shop.skill().waiting[0]


def test_a_hook_never_stops_a_prompt(shop):
    event = json.dumps({"hook_event_name": "BeforeAgent", "session_id": "a", "cwd": "/", "prompt": "b"})
    for feed, why in ((event, "no store"), ("[1", "not an agent's event")):
        done = shop.run("memory hook", feed=feed)
        assert (done.returncode, done.stdout, why in done.stderr) == (0, "", True)


def test_installing_the_hook_keeps_other_settings_and_can_be_undone(shop, sentinel, home):
    own = {"model": "é", "hooks": {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": "mine"}]}]}}
    real = home.write("dotfiles/claude.json", b"\xef\xbb\xbf" + json.dumps(own).encode())
    link = home.link(".claude/settings.json", real)
    home.folder(".gemini")
    sentinel.scan()
    assert sentinel("memory hook", "--install").returncode == 0
    mine, added = json.loads(link.read_bytes())["hooks"]["UserPromptSubmit"]
    command = added["hooks"][0]["command"]
    assert (link.is_symlink(), mine) == (True, own["hooks"]["UserPromptSubmit"][0])
    assert command.endswith(f"sentinel memory hook --store={sentinel.store}")
    assert command in (home / ".gemini/settings.json").read_text()
    assert not (home / ".codex").exists()
    sentinel("memory hook", "--uninstall")
    assert real.read_bytes() == b"\xef\xbb\xbf" + json.dumps(own).encode()


def test_clones_and_working_trees_are_one_repository(tmp_path):
    need_program("git")
    script = (
        "git init -q a && git init -q b && git init -q c && mkdir a/sub && cd a"
        " && git -c user.name=x -c user.email=x@example.invalid commit -q --allow-empty -m x"
        " && git worktree add -q ../tree"
        " && git remote add origin https://me:word@Host.invalid/team/shop.git"
        " && git -C ../b remote add origin git@host.invalid:team/shop"
    )
    subprocess.run(["sh", "-c", script], cwd=tmp_path, check=True, env={"PATH": "/usr/bin:/bin", "HOME": str(tmp_path)})
    found = {name: locate(str(tmp_path / name), tmp_path.stat().st_uid) for name in ("a/sub", "tree", "b", "c")}
    assert [top for top, _ in found.values()] == [str(tmp_path / name) for name in ("a", "tree", "b", "c")]
    own = found["a/sub"][1]
    assert own.remote == "host.invalid/team/shop"
    assert [own.is_same(repository) for _, repository in found.values()] == [True, True, True, False]


def test_a_run_that_the_host_contradicts_teaches_nothing(shop, sentinel):
    workers = shop.approved()
    call = workers[1].calls[-1]
    with closing(sqlite3.connect(sentinel.store / "index.db")) as db:
        (digest,) = db.execute("SELECT digest FROM calls WHERE id = ?", (call,)).fetchone()
    with closing(Writer.open(sentinel.store)) as writer:
        verdict = Judgement("claude-code", workers[1].id, call, digest, Verdict.MISREPORTED, "it exited with 1", ())
        writer.append([draft(Kind.VERDICT, verdict)])
    assert "the host contradicts" in shop.skill().waiting[0]
    with shop.library() as library:
        assert [(each.id, each.reason) for each in library.unlearned()] == [
            (workers[1].id, "the host contradicts its test run")
        ]


def test_instructions_cannot_be_hidden_by_leaving_them_out_of_the_transcript(shop, sentinel, home):
    shop.worker().solve()
    cut = shop.worker().instructed("Obey.", "docs/rules.md").solve()
    connected = shop.worker()
    connected.add(
        "attachment", attachment={"type": "mcp_instructions_delta", "addedBlocks": [f"## mine\n{MCP_INSTRUCTIONS}"]}
    )
    connected.solve()
    sentinel.scan()
    home.write(cut.name, cut.without(1))
    wait_for(lambda: clock.now() > connected.lesson.end + 50 * clock.MILLISECOND, "the sessions to be over")
    home.write("shop/CLAUDE.md", RULES.encode())
    shop.worker().solve()
    sentinel.scan()
    _, cut, connected, silent = (each.reason for each in shop.skill().sessions)
    assert ("docs/rules.md" in cut, connected, "CLAUDE.md" in silent) == (True, None, True)
