"""The application: which routers hang where, and what surrounds them."""

from fastapi import APIRouter, FastAPI
from fastapi.middleware.cors import CORSMiddleware
from fastapi_offline import FastAPIOffline

from pai_platform.api import auditing, refusals, task_routes
from pai_platform.api.front_door import FrontDoor
from pai_platform.api.metrics import RequestTimer, new_registry
from pai_platform.api.rate_limits import RateLimiter
from pai_platform.api.routes import (
    about,
    added_clusters,
    agents,
    audit_log,
    cluster,
    code,
    curves,
    dashboard,
    det,
    enrolment,
    entering,
    experiments,
    files,
    gateway,
    groups,
    job_history,
    jobs_v1,
    jobs_v2,
    logins,
    logs,
    models,
    monitoring,
    notebook_pages,
    notebooks,
    overview,
    registry,
    reporting,
    results,
    scraping,
    spark,
    storages,
    usage,
    users,
    users_v1,
)
from pai_platform.api.storage_threads import StorageThreads
from pai_platform.jobs.archiving import open_artifacts
from pai_platform.jobs.entering.pods import Pods
from pai_platform.jobs.entering.tunnels import Tunnels
from pai_platform.monitoring import Prometheus
from pai_platform.settings import Settings
from pai_platform.store import Database

ROUTERS: list[tuple[str, APIRouter]] = [
    ("", about.router),
    ("/api/v2/authn", logins.authn),
    ("/api/v2/tokens", logins.tokens),
    ("/api/v2/jobs", jobs_v2.router),
    ("/api/v2/jobs", job_history.router),
    ("/api/v2/jobs", logs.router),
    ("/api/v2/notebooks", notebooks.router),
    ("/api/v2/code", code.router),
    ("/api/v2", experiments.router),
    ("/api/v2", results.router),
    ("/api/v2", curves.router),
    ("/api/v2", models.router),
    ("/api/v2/registry", registry.router),
    ("/api/v2/usage", usage.router),
    ("/api/v2/audit", audit_log.router),
    ("/api/v2/users", users.router),
    ("/api/v2/users", enrolment.router),
    ("/api/v2/files", files.router),
    ("/api/v2/groups", groups.router),
    ("/api/v2/virtual-clusters", cluster.virtual_clusters),
    ("/api/v2/virtual-clusters", added_clusters.router),
    ("/api/v2", cluster.router),
    ("/api/v2", agents.router),
    ("/api/v2", overview.router),
    ("/api/v2", storages.router),
    ("/api/v2", spark.router),
    ("/api/v2", monitoring.router),
    ("/api/v1", logins.v1),
    ("/api/v1/jobs", jobs_v1.router),
    ("/api/v1/user", users_v1.router),
]

# The same routes where other releases of OpenPAI had them, and those that no person calls.
UNLISTED_ROUTERS: list[tuple[str, APIRouter]] = [
    ("/api/v1/authn", logins.authn),
    ("/api/v1/token", logins.tokens),
    ("/api/v1/user/{username}/jobs", jobs_v1.router),
    ("/api/v1/virtual-clusters", cluster.virtual_clusters),
    ("/api/v1/virtual-clusters", added_clusters.router),
    ("/api/v2/user/{username}/jobs", jobs_v1.router),
    ("/api/v2/user", users.router),
    ("/api/v2/group", groups.router),
    ("/api/v2", logs.links),
    ("/api/v2/jobs", entering.router),
    ("/api/v2/gateway", gateway.router),
    ("/api/v2/gateway", notebook_pages.router),
    ("/api/v2/audit", dashboard.router),
    ("/det", det.router),
    ("", scraping.router),
    ("", task_routes.router),
    ("/api/v2/task", reporting.router),
]


def create_app(settings: Settings, database: Database) -> FastAPI:
    # Everything lies under /api, which is all that the gateway passes on.
    app = FastAPIOffline(
        title=about.TITLE,
        version=about.OPENPAI_VERSION,
        docs_url="/api/docs",
        redoc_url=None,
        static_url="/api/docs/static",
        openapi_url="/api/openapi.json",
        swagger_ui_parameters={"validatorUrl": None},
        redirect_slashes=False,
    )
    settings.artifact_folder.mkdir(parents=True, exist_ok=True)
    app.state.settings = settings
    app.state.database = database
    app.state.artifacts = open_artifacts(settings)
    app.state.pods = Pods(settings.job_namespace)
    app.state.tunnels = Tunnels(app.state.pods)
    app.state.storage_threads = StorageThreads()
    app.state.hdfs_threads = StorageThreads("The servers of HDFS", "hdfs")
    app.state.prometheus = Prometheus(settings.monitoring)
    app.state.metrics = new_registry(settings, database)
    app.state.limiter = RateLimiter(settings.rate_limits)

    for prefix, router in ROUTERS:
        app.include_router(router, prefix=prefix)
    for prefix, router in UNLISTED_ROUTERS:
        app.include_router(router, prefix=prefix, include_in_schema=False)
    if settings.oidc:
        # Authlib costs memory and start-up time that most clusters need not pay.
        from pai_platform.api.routes import oidc

        oidc.install(app, settings, settings.oidc)

    refusals.install(app)
    app.add_middleware(RequestTimer, registry=app.state.metrics)
    app.add_middleware(auditing.Auditor)
    app.add_middleware(FrontDoor)
    # Open to any page, as in OpenPAI. That is safe because no cookie ever stands for a user.
    app.add_middleware(
        CORSMiddleware, allow_origins=["*"], allow_methods=["*"], allow_headers=["*"]
    )
    return app
