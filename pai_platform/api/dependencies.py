"""What a route can ask to be given."""

from typing import Annotated, cast

from fastapi import Depends, Request

from pai_platform.accounts.virtual_clusters import with_added
from pai_platform.api.rate_limits import RateLimiter
from pai_platform.monitoring import Prometheus
from pai_platform.settings import Settings
from pai_platform.store import Database
from pai_platform.store.artifacts import ArtifactStore

# These are async only to spare each request a trip to the thread pool.


async def _database(request: Request) -> Database:
    return cast(Database, request.app.state.database)


async def _configured(request: Request) -> Settings:
    return cast(Settings, request.app.state.settings)


async def _artifacts(request: Request) -> ArtifactStore:
    return cast(ArtifactStore, request.app.state.artifacts)


async def _limiter(request: Request) -> RateLimiter:
    return cast(RateLimiter, request.app.state.limiter)


async def _prometheus(request: Request) -> Prometheus:
    return cast(Prometheus, request.app.state.prometheus)


async def _address(request: Request) -> str:
    return request.client.host if request.client else ""


DatabaseDep = Annotated[Database, Depends(_database)]
ConfiguredDep = Annotated[Settings, Depends(_configured)]
ArtifactsDep = Annotated[ArtifactStore, Depends(_artifacts)]
LimiterDep = Annotated[RateLimiter, Depends(_limiter)]
PrometheusDep = Annotated[Prometheus, Depends(_prometheus)]
AddressDep = Annotated[str, Depends(_address)]


def _settings(database: DatabaseDep, configured: ConfiguredDep) -> Settings:
    with database.transaction() as session:
        return with_added(session, configured)


SettingsDep = Annotated[Settings, Depends(_settings)]
"""With the virtual clusters that admins have added, so it needs the database."""
