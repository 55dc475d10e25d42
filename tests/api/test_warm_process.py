from contextlib import closing, suppress

import psutil
import pytest

from sentinel.api import client
from sentinel.api.requests import Follow, SessionPage, SessionsPage
from sentinel.config.store import Store
from sentinel.investigate.records import Spot
from sentinel.model.errors import SentinelError
from tests.rig.waiting import PATIENCE_SECONDS, wait_for


def warm_processes(daemon):
    found = []
    for child in psutil.Process(daemon.pid).children():
        with suppress(psutil.Error):
            if child.cmdline()[-1:] == ["warm"]:
                found.append(child)
    return found


def test_one_process_answers_the_pages_for_as_long_as_a_viewer_follows(sentinel, home):
    def ask(query):
        return client.ask(Store.at(sentinel.store), query, PATIENCE_SECONDS)

    def sessions():
        (page,) = ask(SessionsPage())
        return page.paging.total

    def has_answered(process):
        """It reads nothing while it waits for a job."""
        before = process.io_counters().read_count
        return sessions() and process.io_counters().read_count > before

    home.session("ls")
    with sentinel.daemon() as daemon:
        sentinel.scan()
        with closing(ask(Follow())) as pulses:
            next(pulses)
            (warm,) = wait_for(lambda: warm_processes(daemon), "the warm process")
            with pytest.raises(SentinelError, match="No session"):
                list(ask(SessionPage("nothing", "conversation", Spot())))
            assert sessions() == 1
            home.session("pwd")
            wait_for(lambda: sessions() == 2, "the second session")
            assert warm_processes(daemon) == [warm]
            wait_for(lambda: has_answered(warm), "it to answer")
        wait_for(lambda: not warm_processes(daemon), "it to end with the viewer")

        with closing(ask(Follow())) as pulses:
            next(pulses)
            (warm,) = wait_for(lambda: warm_processes(daemon), "another warm process")
            warm.kill()
            wait_for(lambda: not warm.is_running(), "it to be reaped")
            assert sessions() == 2
