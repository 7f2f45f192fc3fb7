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
from tests.jobs.conftest import platform, platform_with  # noqa: F401
from tests.support.postgres import database, database_url  # noqa: F401
