"""The REST server's process."""

from functools import partial

from pai_formats.problems import PaiError, Problem
from pai_platform import accounts, audit, tracking
from pai_platform.api.app import create_app
from pai_platform.experiments import Engine
from pai_platform.jobs.archiving import open_artifacts, start_archiving
from pai_platform.serving import WebServer
from pai_platform.settings import Settings
from pai_platform.storage.keeper import Keeper
from pai_platform.storage.privilege import set_root_aside
from pai_platform.store import Database


def main(settings: Settings) -> None:
    set_root_aside()
    _require_secrets(settings)
    database = Database(settings.database_url.get_secret_value())
    server = WebServer(create_app(settings, database), settings)
    database.wait_until_reachable()
    database.migrate()
    accounts.seeding.seed(database, settings)
    Keeper(database, settings).start()
    start_archiving(database, settings)
    artifacts = open_artifacts(settings)
    Engine(database, settings, partial(tracking.collect_printed, artifacts)).start()
    tracking.start_chores(database, artifacts)
    audit.start_pruning(database)
    server.run(settings.api_port, service="rest-server")


def _require_secrets(settings: Settings) -> None:
    fix = "Run `paictl service refresh`, which writes the settings."
    needed = ("database_url", "token_secret", "admin_password")
    if missing := [name for name in needed if not getattr(settings, name)]:
        raise PaiError(*(Problem(f"The settings have no {name}.", fix) for name in missing))
