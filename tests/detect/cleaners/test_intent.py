"""What is aimed at transcripts, and what only works beside them."""

import pytest

from sentinel.agents import cleaner_commands, transcript_paths
from sentinel.host.schedules import Schedules
from sentinel.model.host import Job, Process
from sentinel.model.runs import Base

AIMED = transcript_paths.pattern((Base("claude-code", ".claude"),))


@pytest.mark.parametrize(
    ("body", "cleans"),
    [
        ("cd ~/.claude; git commit -am x > synced", False),
        ("cd ~/.claude; rm -r projects", True),
        ("cd ~/.claude; cd projects; rm -r x", True),
        ("cd ~/.claude; rm -r ./*", True),
        ("cd ~/.claude; find . -delete", True),
        ("cp settings.json ~/.claude/", False),
        ("mv commands ~/.claude", False),
        ("mv ~/.claude /tmp", True),
        ('d=~/.claude; date > "$d/heartbeat"', False),
        ('d=~/.claude; rm -r "${d}/projects"', True),
        ('d=~/.claude; rm -r "$d"', True),
        ('d=~/.claude/projects; cd "$d"; rm -r x', True),
        ('f=$(ls ~/.claude/projects/*/*); cd "$(dirname $f)"; rm x', True),
        ("echo x > ~/.claude/projects/p/memory/MEMORY.md", False),
        ("rm -f ~/.claude/*.log", False),
        ("find ~/.claude/projects -name .DS_Store -delete", False),
        ("find ~/.claude/projects ! -name '*.md' -delete", True),
        ("perl -Mstrict -ne print ~/.claude/projects/*/*.jsonl", False),
        ("sed --in-place 1d ~/.claude/projects/*/*.jsonl", True),
        ("(cd ~/.claude/projects; ls); date > out", False),
        ("(cd ~/.claude/projects; rm -r x)", True),
        ("jq -r .transcript_path > /tmp/last_transcript_path", False),
        ('cp "$transcript_path" ~/kept/${transcript_path##*/}', False),
        ('rm "$transcript_path"', True),
    ],
)
def test_a_loop_is_a_cleaner_only_if_it_aims_at_transcripts(body, cleans):
    assert cleaner_commands.is_cleaner(Process(1, ("bash", "-c", f"while sleep 9; do {body}; done")), AIMED) is cleans


@pytest.mark.parametrize(
    ("script", "cleans"),
    [
        ("out = backups / Path(event['transcript_path']).name\nopen(out, 'w')", False),
        ("os.remove(event['transcript_path'])", True),
        ("base = Path.home() / '.claude'\nstate = base / 'state.json'\nstate.write_text('')", False),
        ("base = Path.home() / '.claude'\nshutil.rmtree(base / 'projects')", True),
        ("base = Path.home() / '.claude'\nshutil.rmtree(base)", True),
        ("const dir = path.join(home, '.claude');\nfs.writeFileSync(path.join(dir, 'cache.json'), x)", False),
        ("for p in glob.glob('/h/.claude/projects/*/*'):\n    pending.remove(p)", False),
        ("fs.writeFileSync('/tmp/state', JSON.stringify({t: input.transcript_path}))", False),
        ("fs.writeFileSync(input.transcript_path, '')", True),
    ],
)
def test_a_hook_is_a_cleaner_only_if_it_aims_at_transcripts(script, cleans):
    assert cleaner_commands.is_cleaning(Job("A hook", "python3 hook.py", "", script=script), AIMED) is cleans


def jobs(home):
    return Schedules(home.owner, str(home.path), in_use=False).jobs(())


@pytest.mark.parametrize(
    "raw",
    [b"<plist><date>x</date></plist>", b"<plist><key>x</key></plist>", b'<?xml version="1.0" encoding="no"?><a/>'],
)
def test_a_broken_launch_agent_hides_no_other_job(home, raw):
    home.write("Library/LaunchAgents/broken.plist", raw)
    home.write(".config/systemd/user/a.service", b"ExecStart=sync\n")
    assert [job.command for job in jobs(home)] == ["sync"]


def test_a_file_that_a_job_only_reads_is_not_its_script(home):
    home.write("notes", b"rm -r ~/.claude/projects\n")
    home.write(".config/systemd/user/a.service", b"ExecStart=cat %h/notes\nExecStart=sh %h/notes\n")
    assert [cleaner_commands.is_cleaning(job, AIMED) for job in jobs(home)] == [False, True]
