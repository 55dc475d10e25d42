import pytest

from sentinel import shell
from sentinel.shell import unparsed


@pytest.mark.parametrize(
    ("source", "commands"),
    [
        ("cd 'a b' && make -C x\\ y", [["cd", "a b"], ["make", "-C", "x y"]]),
        ('(echo "a; b")\nls >out | wc', [["echo", "a; b"], ["ls", "out"], ["wc"]]),
        ("cd 'torn", [["cd", "torn"]]),
        ("ls 0123456789abc", [["ls", "0123456789"]]),
    ],
)
def test_commands_are_split_into_words_without_the_parser(source, commands):
    assert unparsed.split(source, 10) == commands


WRAPPINGS = ("{}", "sudo -u dev {}", "timeout 5 nice {}", "cd /tmp && ({})", "bash -c '{}'", 'flock lock -c "{}"')


@pytest.mark.parametrize(
    "command",
    [
        "rm /a/b -r",
        "mv /a/b /tmp",
        "r\\m -r /a/b",
        "rsync /a/b host: -a",
        "find /a/b -delete",
        "trash /a/b",
        "cp /a/b c -r",
    ],
)
def test_a_command_that_takes_a_whole_folder_may_reach_files_that_it_does_not_name(command):
    for source in (wrapping.format(command) for wrapping in WRAPPINGS):
        assert any((action.target or "").startswith("/a/b") for action in shell.read(source)), source
        assert unparsed.may_reach_unnamed(source), source
    assert not unparsed.may_reach_unnamed("cd /a/b && cat notes.md")


@pytest.mark.parametrize("command", ["claude -p go", "/opt/bin/claude", "echo go | claude"])
def test_a_start_is_found_wherever_the_parser_finds_it(command):
    starts = unparsed.starting(["claude", "pi"])
    for source in (wrapping.format(command) for wrapping in WRAPPINGS):
        assert any(action.program == "claude" for action in shell.read(source)), source
        assert starts.search(source), source
    assert not starts.search("cat ~/.claude/x claude.md; pip install claude-tools")


@pytest.mark.parametrize(
    ("source", "writes"),
    [
        ("echo 'make() { :; }' | sudo tee -a ~/.bashrc", True),
        ("sed -Ei '1i make() { :; }' ~/.bashrc", True),
        ("""python3 -c "open('rc', 'a').write('make() { :; }')" """, True),
        ("grep -rn 'make()' src 2>/dev/null", False),
        ("""python3 -c "print('make()' in open('a.py').read())" """, False),
    ],
)
def test_a_search_for_a_definition_writes_none(source, writes):
    assert unparsed.may_define("make", source)
    assert any(action.writes for action in shell.read(source)) == writes


def test_a_statement_is_sought_in_linear_time():
    assert unparsed.has_statement("cd a &&" + "\n" * 500_000 + "x\n\n  ls\n", "ls")
    assert not unparsed.has_statement("echo ls; lsof", "ls")
