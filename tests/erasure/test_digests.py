"""No hash of erased text stays in the ledger for a guess to be tested against."""

import json
from hashlib import sha256

import pytest

from sentinel.model.entries import Kind
from tests.erasure.erasing import KEY
from tests.ledger import independent
from tests.simulator import lines


@pytest.mark.parametrize("since", ["unchanged", "appended", "deleted", "never sealed"])
def test_a_pin_loses_the_hash_of_a_text_with_the_secret_and_other_pins_count(sentinel, home, eraser, since):
    text = f"The password is {KEY}"
    name = "elsewhere.md" if since == "never sealed" else ".claude/CLAUDE.md"
    path, other = home.write(name, f"{text}\n".encode()), home.write("other.md", b"Be brief.\n")
    home.session("ls")
    sentinel.scan()
    sentinel.rows("memory pin", path, other, *eraser.phrase)
    sentinel.rows("memory unpin", path, *eraser.phrase)
    sentinel.rows("memory pin", path, *eraser.phrase)
    digest = sha256(text.encode()).hexdigest()
    if since == "appended":
        path.write_text(f"{text}\nAnd more.\n")
    elif since == "deleted":
        path.unlink()
    sentinel.scan()
    assert eraser.holders(digest)

    eraser.secret()

    assert eraser.holders(digest) == set()
    assert [(each["name"], each["pinned"]) for each in sentinel.rows("memory pin")] == [(str(other), True)]
    eraser.verified()


def test_a_pin_whose_text_is_gone_is_named_and_loses_its_hash_once_it_is_taken_back(sentinel, home, eraser):
    text = f"The password is {KEY}"
    path, digest = home.write("elsewhere.md", f"{text}\n".encode()), sha256(text.encode()).hexdigest()
    home.session(f"login {KEY}")
    sentinel.scan()
    sentinel.rows("memory pin", path, *eraser.phrase)
    path.unlink()

    assert "elsewhere.md" in json.dumps(eraser.secret())
    sentinel.rows("memory unpin", path, *eraser.phrase)
    eraser.secret()

    assert eraser.holders(digest) == set()
    eraser.verified()


def test_a_vaults_check_loses_its_hashes_and_old_problems_do_not_become_new(sentinel, home, eraser):
    def known():
        records = [
            json.loads(body) for kind, _, _, body in independent.verify(sentinel.store) if kind == Kind.MEMORY and body
        ]
        return {each for record in records for each in record.get("known", ())}

    home.write("vault/MEMORY.md", b"# Memory\n")
    home.write("vault/a.md", f"[[Old]]\n\n[[{KEY}]]\n".encode())
    sentinel.scan()
    sentinel.rows("memory watch", home / "vault")
    sentinel.scan()
    before = known()
    assert len(before) == 2
    home.write("vault/a.md", b"[[Old]]\n")
    sentinel.scan()

    eraser.secret()

    assert not any(map(eraser.holders, before))
    home.write("vault/a.md", b"Still [[Old]]\n")
    sentinel.scan()
    assert not [each for each in eraser.findings() if "new problem" in each["summary"]]
    eraser.verified()


def test_an_id_that_is_derived_from_a_prompt_goes_with_a_secret_in_that_prompt(sentinel, home, eraser):
    session = "0199a000-0000-7000-8000-000000000001"
    prompt = {"role": "user", "message": {"content": [{"type": "text", "text": f"the key is {KEY}"}]}}
    use = {"type": "tool_use", "name": "Shell", "input": {"command": "ls"}}
    name = f".cursor/projects/work/agent-transcripts/{session}/{session}.jsonl"
    path = home.write(name, lines(prompt, {"role": "assistant", "message": {"content": [use]}}))
    sentinel.scan()
    (call,) = sentinel.rows("calls")
    path.write_bytes(b"")
    sentinel.scan()
    assert eraser.holders(call["id"])

    eraser.secret()

    assert eraser.holders(call["id"]) == set()
    eraser.verified()
