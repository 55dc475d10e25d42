import zstandard

from sentinel.erasure.expired_masks import FOLDER
from tests.erasure.erasing import KEY
from tests.erasure.test_masks import ID, ROLLOUT, TIME
from tests.simulator import lines


def test_expired_text_stays_out_when_its_file_is_rewritten_or_compressed(sentinel, home, eraser):
    def record(kind, **payload):
        return lines({"timestamp": TIME, "type": kind, "payload": payload})

    def said(text):
        return record("response_item", type="message", role="user", content=[{"type": "input_text", "text": text}])

    content = record("session_meta", id=ID, cwd="/home/dev/proj") + said(f"use {KEY}")
    plain = home.write(ROLLOUT, content, days_old=20)
    session = home.session("ls", f"login {KEY}", days_old=20)
    grown = home.session("pwd", days_old=20)
    sentinel.scan()
    sentinel.configure("[retention]\nmax_days = 10\n")
    assert "Retention removed 3 sessions" in sentinel("scan").stderr

    packed = home.write(f"{ROLLOUT}.zst", zstandard.compress(content))
    plain.unlink()
    home.append(grown.name, repeated := lines({"type": "summary", "summary": "more"}))
    home.write(session.name, lines({"type": "summary", "summary": "resumed"}) + session.written)
    assert sentinel.scan() == []
    assert eraser.holders(KEY) == set()
    restored = sentinel.restored()
    assert KEY.encode() not in zstandard.ZstdDecompressor().decompressobj().decompress(restored[f"{ROLLOUT}.zst"])
    assert b"resumed" in restored[session.name]
    assert restored[session.name].count(b"\n") == session.written.count(b"\n") + 1
    assert restored[grown.name].endswith(repeated)

    packed.unlink()
    sentinel.scan()
    assert len(list((sentinel.store / FOLDER).iterdir())) == 2
