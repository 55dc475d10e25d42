import shutil
from contextlib import closing

import pytest

from sentinel.ledger.writer import Writer
from tests.ledger.stores import fill


@pytest.fixture
def store(tmp_path):
    """A new store. Its name needs quoting in a URI."""
    folder = tmp_path / "sto re?#%41é"
    folder.mkdir()
    Writer.create(folder)
    return folder


@pytest.fixture
def writer(store):
    with closing(Writer.open(store)) as writer:
        yield writer


@pytest.fixture(scope="session")
def specimen(tmp_path_factory):
    """A filled store that no test changes, and the checkpoints that were kept while it grew."""
    folder = tmp_path_factory.mktemp("specimen")
    return folder, fill(folder)


@pytest.fixture
def filled(specimen, tmp_path):
    return shutil.copytree(specimen[0], tmp_path / "filled")
