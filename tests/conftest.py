import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

# No test may reach the cluster that its developer last worked on.
os.environ["PAI_CONFIG"] = ""


@pytest.fixture(scope="session")
def samples():
    """Public sample files, which are kept beside the project and not in it."""
    folder = Path(__file__).parents[2] / "shared" / "samples"
    if not folder.is_dir():
        pytest.skip("the public samples are not beside the project")
    return folder
