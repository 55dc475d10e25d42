import pytest

from tests.cli.in_process import InProcess


@pytest.fixture
def sentinel(scratch, home):
    return InProcess(scratch, home)
