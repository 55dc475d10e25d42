"""Which later files count as copies of an erased session."""

import pytest

from sentinel.mirror.erased_text import Mask
from sentinel.mirror.masked_file import MaskedFile
from sentinel.model.files import FileHistory, Location

CALL = b'{"payload":{"type":"function_call_output","call_id":"call_%s","output":"the secret"}}'


@pytest.mark.parametrize(
    ("path", "call", "masked"),
    [
        (".codex/sessions/2026/08/02/rollout-later.jsonl", b"a", [b"the secret"]),
        (".codex/sessions/2026/08/02/rollout-later.jsonl", b"b", []),
        (".codex/sessions/2026/08/01/rollout-sealed-fork.jsonl", b"a", None),
        (".claude/projects/-work/other.jsonl", b"a", None),
    ],
)
def test_a_record_with_the_same_long_id_is_masked_anywhere_in_the_agents_folder(path, call, masked):
    mask, text = Mask(1, {"erased"}, folders={".codex/"}, spared={"sealed-fork"}), CALL % (call * 24)
    mask.add_records(CALL % (b"a" * 24), ".codex/sessions/2026/08/01/rollout-erased.jsonl")
    assert mask.applies(FileHistory(b"stream", Location("codex", *path.split("/", 1)))) == (masked is not None)
    if masked is not None:
        found = [text[start : start + length] for (start, length), _ in mask.find(text, path)]
        assert found == masked


def test_erasing_a_session_spares_the_same_words_in_a_file_of_the_same_name(home, sentinel, eraser):
    said = b'[{"role":"user","content":[{"type":"text","text":"Please run the tests again"}]}]'
    erased, later = (f".cline/data/tasks/{task}/api_conversation_history.json" for task in (1700000001, 1800000002))
    home.write(erased, said)
    sentinel.scan()
    eraser.session("1700000001")
    home.write(later, said)
    sentinel.scan()
    assert list(sentinel.restored("1800000002").values()) == [said]


def test_a_masked_file_may_be_empty(tmp_path):
    (path := tmp_path / "a.jsonl").touch()
    with path.open("rb") as file:
        masked = MaskedFile(
            file.fileno(), FileHistory(b"stream", Location("codex", ".codex", path.name)), [Mask(1, None)]
        )
        assert masked.like(0, b"", b"sealed") == b""
