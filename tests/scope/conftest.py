import pytest

from tests.scope.projects import EXCLUDING


@pytest.fixture
def acme(sentinel, home):
    """The excluded project."""
    sentinel.configure(EXCLUDING)
    return home.folder("clients/acme")


@pytest.fixture
def blog(home):
    return home.folder("blog")
