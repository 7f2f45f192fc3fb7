from contextlib import closing
from functools import partial

import pytest

from tests.client.conftest import (  # noqa: F401
    api,
    client,
    home,
    logged_in,
    pai,
    server,
    settings_values,
    shared_files,
)
from tests.client.helpers import USER
from tests.support.postgres import database_url  # noqa: F401
from tests.support.stored_trials import StoredExperiment
from tests.tracking.scripts import Scripts


@pytest.fixture
def scripts(tmp_path):
    with closing(Scripts(tmp_path)) as scripts:
        yield scripts


@pytest.fixture
def create(api):  # noqa: F811
    """Makes an experiment whose first trials run."""
    return partial(StoredExperiment, api, USER)


@pytest.fixture
def experiment(create):
    return create()


@pytest.fixture
def trial(experiment):
    return experiment.trials[0]
