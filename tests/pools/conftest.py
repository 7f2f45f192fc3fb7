from tests.api.conftest import start_api  # noqa: F401
from tests.client.conftest import pai  # noqa: F401
from tests.jobs.conftest import platform_with  # noqa: F401
from tests.support.postgres import database, database_url  # noqa: F401
