import subprocess
import sys

import pytest

from tests.needs import need, need_root
from tests.rig import debian
from tests.rig.container import booted
from tests.rig.keeper import REPOSITORY


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    build = [sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={folder}"]
    subprocess.run(build, cwd=REPOSITORY, check=True, capture_output=True)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def container(tmp_path_factory, wheel):
    """One for each module, whose tests leave the service running."""
    need_root()
    need(debian.built(), "the Debian image: run `python -m tests.rig.install`")
    with booted(tmp_path_factory.mktemp("container"), wheel) as box:
        yield box
