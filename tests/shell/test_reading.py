from contextlib import nullcontext
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sentinel import shell
from sentinel.agents import cleaner_commands, transcript_paths
from sentinel.agents.claude_code import unwrapped
from sentinel.memory.skills import commands
from sentinel.model.runs import Base
from sentinel.shell import reading

WRAPPED = [
    *(f"{each} rm FILE" for each in ("sudo -u dev", "env -u A B=1", "timeout -k 1 5", "nice -n 5", "ionice -c3")),
    *(f"{each} rm FILE" for each in ("stdbuf -o0", "stdbuf -o L", "flock -n /tmp/l", "nohup setsid", "/bin/busybox")),
    *(f"{each} 'rm FILE'" for each in ("bash -lc", "flock /tmp/l -c", "su dev -c", "eval", "watch -n 5")),
    "echo FILE | xargs -n 1 rm",
    "find FILE -exec rm {} +",
]


def written(source):
    return [(each.effect, each.target) for each in shell.read(source, "/p") if each.effect in shell.WRITES]


@pytest.mark.parametrize("source", WRAPPED)
def test_every_caller_sees_through_a_wrapper(source):
    assert written(source) == [("delete", "/p/FILE")]
    assert commands.may_write(source, "/p", "/p")
    aimed = transcript_paths.pattern((Base("claude-code", ".claude"),))
    assert cleaner_commands.destroys(source.replace("FILE", "~/.claude/projects/a/b.jsonl"), aimed)


@pytest.mark.parametrize(
    "source",
    ["grep rm FILE", 'echo "a > FILE"', "cat <<E\nrm FILE\nE", "# rm FILE", "command -v rm FILE", "ls FILE 2>&1 >&2"],
)
def test_naming_a_file_is_no_write(source):
    assert written(source) == []


def test_reads_are_told_from_writes():
    found = [(each.effect, each.target) for each in shell.read("grep -e rm a < b | tee -a c") if each.target]
    assert found == [("read", "b"), ("read", "a"), ("append", "c")]


def test_each_word_knows_where_it_was_written():
    source = "K='é é' curl -u \"a:$B\" <<'E' 2>&1 | tail\n$(text)\nE"
    curl, tail = shell.commands(source)
    assert [source[word.start : word.end] for word in (*curl.assignments, *curl.words, curl.input)] == [
        *("K='é é'", "curl", "-u", '"a:$B"', "$(text)\n")
    ]
    assert (curl.argv, curl.joint, tail.argv) == (["curl", "-u", "a:$B"], "|", ["tail"])


@pytest.mark.parametrize(
    "padding",
    [
        "for a in N; do for b in N; do for c in N; do ls $a $b $c; done; done; done".replace("N", "1 2 3 4 5 6 " * 9),
        "f() { f; f; }; f",
        "( " * 500 + "ls" + " )" * 500,
        "echo " + "{a,b}" * 50,
    ],
    ids=["loops", "recursion", "nesting", "braces"],
)
def test_what_multiplies_hides_nothing_after_it(padding):
    assert written(f"{padding}; rm FILE") == [("delete", "/p/FILE")]


@pytest.mark.parametrize("use", ["cd", "cd -", """python3 -c 'open("~/a")'"""])
def test_a_variable_may_be_read_from_an_empty_line(use):
    read = shell.Reading("/p")
    read.script(f'read HOME OLDPWD <<< ""; {use}; rm "FILE$HOME"')
    assert not read.cut and list(read.actions)[-1].target == "/p/FILE"


@pytest.mark.parametrize(
    "source", ["odd", "echo $(odd)", "sh -c 'cd /else; odd'", "env -C /else odd", "odd; " * 99 + ":"]
)
def test_a_command_that_defeats_the_reader_hides_no_other(source, monkeypatch):
    effects = reading.effects
    monkeypatch.setattr(
        reading, "effects", lambda program, *rest: [][0] if program == "odd" else effects(program, *rest)
    )
    read, alone = shell.Reading("/p"), shell.Reading("/p")
    read.script(f"rm A; {source}; rm B")
    alone.command(["odd"])
    assert read.cut and alone.cut
    assert [each.target for each in read.actions if each.effect == "delete"] == ["/p/A", "/p/B"]


PIECES = (
    "rm cp mv ln -s find -exec -o -name -path -prune -delete xargs -I sudo -u env sh -c eval cd read chmod mount {} ; "
    "&& | & ( ) { } $( ` ' \" \\ $a ${a%} ${a:-b} $@ a=b a=( f() f for in do done while <<E E < > >& ~ .. / é \n"
).split(" ")


@settings(max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=14))
def test_any_text_is_read(pieces):
    source = " ".join(pieces)
    with patch.object(shell.Reading, "_guarded", nullcontext):
        assert all(action.effect for action in shell.read(source, "/p"))
    assert all(0 <= word.start <= word.end <= len(source) for each in shell.commands(source) for word in each.words)


@pytest.mark.parametrize("piece", ["a", "a ", "''", '"\\\\', "&& eval a ", "a'b'"])
def test_a_long_text_that_is_no_wrapper_is_refused(piece):
    assert unwrapped(["bash", "-c", f"eval {piece * 20_000} && pwd -P >| '"]) is None
