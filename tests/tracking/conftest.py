from contextlib import closing

import pytest

from tests.tracking.scripts import Scripts


@pytest.fixture
def scripts(tmp_path):
    with closing(Scripts(tmp_path)) as scripts:
        yield scripts
