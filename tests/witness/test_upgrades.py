"""A session that is resumed after its agent's upgrade is still witnessed."""

import pytest

from sentinel.model.host import Process
from sentinel.witness.speakers import COPY, Sender, Speakers

EXTENSION = "/home/a/.vscode/extensions/anthropic.claude-code-{}-linux-x64/resources/native-binary/claude"


@pytest.mark.parametrize(
    ("old", "new", "doubt"),
    [
        (EXTENSION.format("2.1.9"), EXTENSION.format("2.1.10"), ""),
        ("/opt/homebrew/Cellar/a/0.9.0/bin/a", "/opt/homebrew/Cellar/a/0.10.0_1/bin/a", ""),
        (f"/nix/store/{'a' * 32}-a-1.0/bin/a", f"/nix/store/{'b' * 32}-a-1.1/bin/a", ""),
        (EXTENSION.format("2.1.9"), "/tmp/2.1.10/claude", COPY),
    ],
)
def test_a_newer_program_is_doubted_only_in_another_place(old, new, doubt):
    speakers = Speakers(lambda _: False)
    speakers.note(Sender("a", Process(1, (), started=10), old), "session", leaves=True)
    assert speakers.doubt(Sender("a", Process(2, (), started=30), new, changed=20), "session") == doubt
