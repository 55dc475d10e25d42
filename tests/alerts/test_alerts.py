import json
import resource
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import msgspec
import psutil
import pytest

from sentinel.alerts import channels
from sentinel.alerts.delivery import deliver
from sentinel.alerts.message import compose, redacted
from sentinel.config import AlertSettings
from sentinel.daemon import outputs
from sentinel.daemon.children import Child
from sentinel.model.clock import MINUTE
from sentinel.model.errors import SentinelError
from sentinel.model.findings import Severity
from sentinel.model.views import FindingView
from tests.program import stop
from tests.rig.waiting import wait_for


class Webhook(HTTPServer):
    def __init__(self):
        self.accepting, self.refused, self.posted = True, 0, []
        super().__init__(("127.0.0.1", 0), Handler)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if accepted := self.server.accepting:
            self.server.posted.append(json.loads(body))
        self.server.refused += not accepted
        self.send_response(200 if accepted else 503)
        self.end_headers()


@pytest.fixture
def webhook(sentinel):
    with Webhook() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        sentinel.configure(f'[alerts]\nurls = ["json://127.0.0.1:{server.server_port}/t0ken"]\n')
        yield server
        server.shutdown()


def finding(number=1, **fields):
    plain = dict.fromkeys(("agent", "session", "path", "actor", "last", "explanation", "acknowledged"))
    plain |= dict.fromkeys(("evidence", "sessions", "paths", "calls", "commands", "records"), ())
    plain |= {"id": number, "kind": "transcript-deleted", "severity": Severity.WARNING, "time": "", "raised": ""}
    plain |= {
        "summary": "hunter2",
        "count": 1,
        "inferred": False,
        "drill": False,
        "lost_records": 0,
        "changed_records": 0,
    }
    return msgspec.convert(plain | fields, FindingView)


def test_an_alert_that_was_refused_is_retried_across_a_restart_and_sent_once(sentinel, home, webhook):
    session, webhook.accepting = home.session("echo hunter2"), False
    with sentinel.daemon() as daemon:
        sentinel.scan()
        session.path.unlink()
        wait_for(
            lambda: any("could not be sent" in each["text"] for each in sentinel.status()["problems"]), "the refusal"
        )
        assert "t0ken" not in sentinel("status").stdout + sentinel.log.read_text()
        stop(daemon)
    webhook.accepting = True
    with sentinel.daemon():
        wait_for(lambda: webhook.posted and not sentinel.status()["problems"], "the retry")
        assert sentinel("notify").returncode == 0
    (posted,) = webhook.posted
    assert session.id[:8] in posted["message"] and "hunter2" not in json.dumps(posted)


def test_a_daemon_that_cannot_write_says_so(sentinel, home, webhook):
    session = home.session("ls")
    with sentinel.daemon() as daemon:
        sentinel.scan()
        psutil.Process(daemon.pid).rlimit(resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))
        session.run("pwd")
        assert "cannot seal" in wait_for(lambda: webhook.posted, "the alert")[0]["message"]


def test_an_outage_is_told_of_when_the_findings_cannot_be_read_and_they_are_not_repeated_after_it(tmp_path):
    def unreadable():
        raise SentinelError("the index is gone")

    sent = []
    deliver(lambda: [finding()], {"test": sent.append}, tmp_path)
    for _ in range(2):
        assert deliver(unreadable, {"test": sent.append}, tmp_path, failing=True) == ["the index is gone"]
    deliver(lambda: [finding()], {"test": sent.append}, tmp_path)
    assert ["cannot seal" in alert.body for alert in sent] == [False, True]


@pytest.mark.parametrize("waiting", [False, True])
def test_alerts_that_wait_for_a_desktop_are_tried_again(monkeypatch, waiting):
    monkeypatch.setattr(outputs, "_REPEATS", ())
    alerts = outputs.AlertTrigger(lambda: Child(["true"]), None, lambda: waiting)
    alerts.trigger()
    wait_for(lambda: alerts.advance() or alerts.pause != 0.5, "the delivery to end")
    assert (alerts.pause is not None) == waiting


def test_a_url_that_could_never_work_is_refused_without_showing_it():
    with pytest.raises(SentinelError, match="URL 2 of") as refused:
        channels.check(AlertSettings(urls=("json://127.0.0.1/", "nonsense://t0ken")))
    assert "t0ken" not in str(refused.value)


def test_a_repeated_finding_is_folded_and_a_worse_one_is_not(tmp_path):
    sent = []

    def at(minutes, *findings):
        before = len(sent)
        assert deliver(lambda: findings, {"test": sent.append}, tmp_path, lambda: minutes * MINUTE) == []
        return len(sent) - before

    assert at(0, *map(finding, range(40))) == 1 and "35 more of transcript-deleted" in sent[0].body
    assert at(1, finding(count=500)) == 0
    assert at(2, finding(count=600, severity="critical")) == 1
    assert at(20, finding(count=700, severity="critical")) == 1
    assert at(60, finding(count=700, severity="critical")) == 0


def test_one_channel_failing_holds_up_no_other(tmp_path):
    def broken(_alert):
        raise SentinelError("it is down")

    sent = []
    for _ in range(2):
        assert len(deliver(lambda: [finding()], {"broken": broken, "working": sent.append}, tmp_path)) == 1
    assert len(sent) == 1


@pytest.mark.parametrize(
    "command",
    [
        "TOKEN=hunter2 curl -H 'Authorization: hunter2' --user=me:hunter2 https://hunter2.example",
        "mysql -phunter2",
        "PASSWORD='a hunter2' make",
        "cat <<EOF\nhunter2\nEOF",
        "echo x --hunter2",
    ],
)
def test_a_command_is_reduced_to_its_program_and_option_names(command):
    alert = compose([finding(commands=(command,), session="hunter2")])
    assert "hunter2" not in alert.title + alert.body


def test_what_is_left_of_a_command_still_says_something():
    assert redacted(["/bin/rm", "-rf", "--interactive=never", "a", "b"]) == "rm -rf --interactive …"
