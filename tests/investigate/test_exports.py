import csv
import json
from datetime import UTC, datetime

import pytest

from tests.investigate.conftest import SECRET

pytestmark = pytest.mark.xdist_group("investigation")


def exported(incident, form, *options):
    done = incident.sentinel("export", "--format", form, "--out", "-", *options)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize("form", ["timesketch", "csv"])
def test_secrets_are_redacted_unless_one_asks_and_it_is_said(incident, form):
    redacted, exact = exported(incident, form), exported(incident, form, "--no-redact")
    assert (SECRET in redacted.stdout, "Secrets are redacted, in" in redacted.stderr) == (False, True)
    assert (SECRET in exact.stdout, "Nothing is redacted" in exact.stderr) == (True, True)


@pytest.mark.parametrize("command", [("report",), ("export", "--format", "timesketch")])
def test_a_secret_that_only_a_result_names_is_redacted_and_no_time_is(sentinel, home, command):
    session = home.session()
    session.run("cat .env", f"DB_PASSWORD=Zebra99Quartz77\nTOKEN={datetime.now(UTC).date()}")
    session.run("login admin Zebra99Quartz77")
    sentinel.scan()
    done = sentinel(*command, "--out", "-")
    assert (done.returncode, "login admin [redacted]" in done.stdout, "[redacted]T" in done.stdout) == (0, True, False)


def test_timesketch_gets_its_three_fields_for_every_moment(incident):
    rows = [json.loads(line) for line in exported(incident, "timesketch", "last").stdout.split("\n")[:-1]]
    assert len(rows) == len(incident.sentinel.rows("timeline", "last"))
    for row in rows:
        assert row["message"] and row["timestamp_desc"] and row["redacted"]
        assert round(datetime.fromisoformat(row["datetime"]).timestamp() * 1000) == row["timestamp"] // 1000


def test_ocsf_gets_a_detection_finding_for_each(incident):
    events = [json.loads(line) for line in exported(incident, "ocsf").stdout.split("\n")[:-1]]
    assert SECRET not in json.dumps(events)
    assert [event["unmapped"]["id"] for event in events] == [
        row["id"] for row in incident.sentinel.findings(everything=True)
    ]
    for event in events:
        assert (event["class_uid"], event["category_uid"], event["type_uid"]) == (
            2004,
            2,
            200400 + event["activity_id"],
        )
        assert (
            event["finding_info"]["uid"] and event["metadata"]["product"]["name"] and event["severity_id"] in (1, 3, 5)
        )
        assert 10**12 < event["time"] < 10**13


def test_no_cell_is_a_formula_or_breaks_its_row(incident, tmp_path):
    incident.sentinel("export", "--out", tmp_path / "events.csv")
    text = (tmp_path / "events.csv").read_text("utf-8-sig")
    rows = list(csv.DictReader(text.splitlines()))
    assert len(rows) == len(incident.sentinel.rows("timeline"))
    assert [row["text"][:5] for row in rows if row["kind"] == "call" and "calc" in row["text"]] == ["'=cmd"]
    assert not [cell for row in rows for cell in row.values() if cell.startswith(tuple("=+-@\t"))]


def test_a_failed_export_leaves_the_earlier_file_and_none_is_written_into_the_store(incident, tmp_path):
    (out := tmp_path / "evidence.zip").write_text("earlier")
    assert incident.sentinel("export", "zzz", "--out", out).returncode == 3
    assert (out.read_text(), list(tmp_path.iterdir())) == ("earlier", [out])
    assert "inside the store" in incident.sentinel("report", "--out", incident.sentinel.store / "ledger.db").stderr
