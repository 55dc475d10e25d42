"""eslogger's JSON, from other people's samples and from messages that are made here. macOS itself is not run."""

import gzip
import json
import select
from contextlib import closing
from datetime import UTC, datetime

import pytest

from sentinel.host.eslogger.messages import Translator, parse
from sentinel.host.eslogger.source import Eslogger
from sentinel.host.live import Gap
from sentinel.model.errors import SentinelError
from tests.needs import shared
from tests.staging import CLAUDE, Stage, wrapper


def messages(stage, token=dict):
    """What eslogger would have printed for the staged events."""

    def process(pid, ppid, exe="/bin/zsh"):
        own = {"auid": 501, "euid": 501, "egid": 20, "ruid": 501, "rgid": 20, "pid": pid, "asid": 1, "pidversion": 1}
        return {"audit_token": own if token is dict else list(own.values()), "ppid": ppid, "executable": {"path": exe}}

    for serial, (time, what, pid, ppid, value) in enumerate(sorted(stage.events, key=lambda event: event[0])):
        if what == "exec":
            event = {"args": value, "env": ["TOKEN=hunter2"], "target": process(pid, ppid, value[0])}
        else:
            event = {"child": process(value, pid)} if what == "fork" else {"stat": value << 8}
        moment = datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%dT%H:%M:%S.%f123Z")
        yield {"time": moment, "global_seq_num": serial, "process": process(pid, ppid), "event": {what: event}}


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.fixture
def stage(home):
    stage = Stage(home)
    agent = stage.agent()
    agent.call("ls")
    agent.call("make", ran=False)
    agent.call("pwd")
    return stage


FORMS = {
    "lines": lambda rows: lines(rows).encode(),
    "gzip": lambda rows: gzip.compress(lines(rows).encode()),
    "indented": lambda rows: "\n".join(json.dumps(row, indent=2) for row in rows).encode(),
    "array": lambda rows: json.dumps(rows, indent=4).encode(),
    "windows": lambda rows: lines(rows).replace("\n", "\r\n").encode("utf-16"),
}


@pytest.mark.parametrize(("form", "token"), [*((form, dict) for form in FORMS), ("lines", list)])
def test_a_log_gives_verdicts_and_no_environment(stage, sentinel, scratch, form, token):
    (log := scratch / "events.json").write_bytes(FORMS[form](list(messages(stage, token))))

    sentinel.scan("--host-log", log)

    assert [call["verdict"] for call in sentinel.rows("calls")] == ["confirmed", "fabricated", "confirmed"]
    assert sentinel.status()["host_evidence"] == ["eslogger"]
    assert b"hunter2" not in b"".join(stage.sealed(sentinel))


def test_a_damaged_message_is_a_gap_and_a_second_import_seals_nothing_twice(stage, sentinel, scratch):
    rows = lines(messages(stage)).splitlines(keepends=True)
    (log := scratch / "events.json").write_text("".join([*rows[:4], rows[4][:40] + "\n", *rows[5:]]))

    first = sentinel("scan", "--home", stage.home.path, "--host-log", log)
    sentinel.scan("--host-log", log)

    assert "1 piece that cannot be read" in first.stderr
    assert sentinel.rows("calls")[1]["reason"].endswith("eslogger's messages are not in sequence")
    assert sum(body.count(b'"type":"exec"') for body in stage.sealed(sentinel) if b'"span"' in body) == 4


def test_what_two_sources_both_saw_counts_once(stage, sentinel, scratch):
    stage.end(101, 1)
    (log := scratch / "events.json").write_text(lines(messages(stage)))
    sentinel.scan("--host-log", log)

    assert stage.verdicts(sentinel) == ["confirmed", "fabricated", "confirmed"]
    assert sentinel.status()["host_evidence"] == ["audit", "eslogger"]
    assert [finding["kind"] for finding in sentinel.findings()] == ["fabricated-call"]


def test_the_public_samples_are_read():
    read = {}
    for path in shared("samples/hostlogs/eslogger").glob("*/*.json"):
        message, time = parse(path.read_bytes())
        read[path.stem] = Translator(message.process.token.ruid, lambda _: True).event(message, time)
    assert (read["exec"].argv, read["exec"].exe, read["exec"].cwd) == (("date", "+%c"), "/bin/date", "/Users/dev")
    assert (read["process_forking_raw_1"].child, read["process_exiting_raw_1"].status) == (8012, 1)
    assert read["file_renamed_raw_2"].destination == "/Users/dev/Work/3.txt"
    assert (read["file_removing_raw_1"].action, read["file_truncation_raw_1"].action) == ("unlink", "truncate")
    assert read["close_file_raw_1"] is None


def test_the_sensor_reads_a_program_and_explains_its_refusal(stage, scratch):
    rows = list(messages(stage))
    (scratch / "events").write_text(lines([*rows[:4], *rows[6:]]))
    script = f"cat {scratch}/events; echo ES_NEW_CLIENT_RESULT_ERR_NOT_PERMITTED >&2; exit 1"
    items = []

    with closing(Eslogger(501, bool, ["sh", "-c", script])) as source, pytest.raises(SentinelError, match="Full Disk"):
        while select.select([source], [], [], 60)[0]:
            items += source.read().items

    assert [items[0].argv, items[2].argv] == [(CLAUDE,), tuple(wrapper("ls"))]
    assert items[4] == Gap("eslogger dropped messages", 2)
