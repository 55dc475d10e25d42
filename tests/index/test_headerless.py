from tests.agents.test_gemini_cli import HEADER, ran, said
from tests.cli.in_process import InProcess
from tests.simulator import lines


def test_a_gemini_file_without_a_header_joins_its_session_whichever_comes_first(scratch, home):
    def write(folder, minute, *rows):
        name = f".gemini/tmp/{folder}/chats/session-2026-03-01T10-0{minute}-1a2b3c4d.jsonl"
        home.write(name, lines(*rows, said(f"p{minute}", "user", "Go."), ran(f"c{minute}")))

    sentinel = InProcess(scratch, home)
    write("work", 0)
    sentinel.scan()
    write("work", 1, HEADER)
    write("work", 2)
    sentinel.scan()
    write("work", 3)
    write("other", 4)
    sentinel.scan()
    assert sorted(each["id"] for each in sentinel.rows("sessions")) == ["1a2b3c4d", HEADER["sessionId"]]
    assert len(sentinel.rows("calls", "--session", HEADER["sessionId"])) == 4
