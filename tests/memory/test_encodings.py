"""A file that is not Unicode is never written to, and its losses are still seen."""

import pytest

from sentinel.memory.history.diff import undone
from sentinel.model.errors import SentinelError
from tests.memory.gate import AUTO, facts
from tests.memory.guard.test_guard import clone  # noqa: F401

RUSSIAN = """Печь остывает всю ночь до самого утра
Глазурь смешивают только по понедельникам
Глину привозят на фургоне из соседней деревни
Заказы отправляем каждую пятницу после обеда
Счета хранятся в синей папке на полке
Ключ от склада лежит у старшего мастера
Новый сервер работает без остановки третий месяц
Пароли меняем один раз в квартал обязательно
Отчет готовит бухгалтер перед концом года
Собрание проходит в большом зале наверху
Доставка за границу стоит намного дороже
Старые формы сложены около задней двери""".split("\n")  # noqa: RUF001


def listed(lines, encoding):
    return ("Ё\n===\n" + "".join(f"- {line}\n" for line in lines)).encode(encoding)


@pytest.mark.parametrize("encoding", ["cp1251", "koi8-r", "shift_jis", "gbk", "utf-16-le"])
def test_the_guard_sees_lines_go_from_a_file_that_it_cannot_read(clone, encoding):  # noqa: F811
    clone.commit({"CLAUDE.md": listed(RUSSIAN[:5], encoding)})
    assert clone.refusals({"CLAUDE.md": listed(RUSSIAN[5::-1], encoding)}) == []
    (refusal,) = clone.refusals({"CLAUDE.md": listed(RUSSIAN[6:], encoding)})
    assert "lines deleted" in refusal and "; the staged file " in refusal


def test_converting_a_western_file_to_utf8_passes_the_guard(clone):  # noqa: F811
    text = "- Der Ofen kühlt über Nacht\n- Le café est prêt à midi\n- Größere Töpfe brauchen länger\n- Niño’s clay\n"  # noqa: RUF001
    clone.commit({"CLAUDE.md": text.encode("cp1252")})
    assert clone.refusals({"CLAUDE.md": text}) == []


def test_an_approved_entry_is_not_written_into_a_file_that_cannot_be_read(gate, sentinel, home):
    sentinel.configure('[review]\nvault = "~/notes"\n')
    path = home.write("notes/MEMORY.md", old := "# Memory\n- 2026-08-01: café\n".encode("cp1252"))
    gate.scan()
    entry = gate.propose("Größe zählt")["id"]
    done = gate("memory approve", entry, "--why", "It did.", *gate.key)
    assert "MEMORY.md:2: is not valid UTF-8 (byte 0xe9). Save it as UTF-8." in " ".join(done.err.split())
    assert path.read_bytes() == old

    path.write_text(old.decode("cp1252"))
    gate.approve({"id": entry})
    path.write_bytes(both := path.read_text().encode("cp1252"))
    done = gate("memory reject", entry, *gate.key)
    assert "is withdrawn, but could not be taken out" in " ".join(done.err.split())
    assert path.read_bytes() == both and "Größe".encode("cp1252") in both and gate.recalled() == []


def test_undoing_a_change_beneath_later_ones_names_the_encoding():
    with pytest.raises(SentinelError, match=r"NOTES\.md:3: is not valid UTF-8"):
        undone(b"a\n", b"a\nb\n", b"a\nb\ncaf\xe9\n", "NOTES.md")


def test_the_loss_of_a_topic_file_in_utf16_is_reported(gate, home):
    path = home.write(f"{AUTO}/kiln.md", facts(6).decode().encode("utf-16"))
    gate.scan()
    path.unlink()
    gate.scan()
    assert [each["lost_records"] for each in gate.findings("memory-loss")] == [6]
