import pytest

from tests.erasure.erasing import Eraser


@pytest.fixture
def eraser(sentinel):
    return Eraser(sentinel)
