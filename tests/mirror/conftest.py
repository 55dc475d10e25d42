from contextlib import closing

import pytest

from tests.mirror.following import Following


@pytest.fixture
def scanning(home, scratch):
    with closing(Following(home, scratch / "store", live=False)) as following:
        yield following


@pytest.fixture
def live(home, scratch):
    with closing(Following(home, scratch / "store", live=True)) as following:
        following.scan()
        yield following
