import pytest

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
