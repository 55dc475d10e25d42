"""No hash of erased text stays in the ledger for a guess to be tested against."""

from hashlib import sha256

import pytest

from tests.erasure.erasing import KEY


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
