from tests.support.postgres import database, database_url  # noqa: F401
