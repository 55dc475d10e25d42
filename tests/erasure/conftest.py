import pytest

from tests.cli.in_process import InProcess
from tests.erasure.erasing import Eraser


@pytest.fixture
def eraser(sentinel):
    return Eraser(sentinel)


@pytest.fixture
def sentinel(scratch, home):
    return InProcess(scratch, home)
