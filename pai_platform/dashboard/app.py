"""The application: the portal's shell around the dashboard's own pages."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, closing

from fastapi import FastAPI, Response

from pai_formats.dashboard import PREFIX
from pai_platform.dashboard.audit_trail import AuditTrail
from pai_platform.dashboard.cluster import Cluster
from pai_platform.dashboard.kubernetes import Kubernetes
from pai_platform.dashboard.pages import lists, login, nodes, pods, services, topology
from pai_platform.dashboard.readings import Reader
from pai_platform.dashboard.services import Services
from pai_platform.dashboard.visit import DashboardVisit, NoEntryError
from pai_platform.kube.api import KubernetesApi
from pai_platform.kube.service_account import ServiceAccount
from pai_platform.monitoring import Prometheus
from pai_platform.portal.i18n import N_
from pai_platform.portal.navigation import Link, Section, Site
from pai_platform.portal.site import build_app
from pai_platform.portal.visit import redirect
from pai_platform.settings import Settings

ROUTERS = [part.router for part in (login, topology, services, nodes, pods, lists)]
SITE = Site(
    [
        Section(
            "",
            [
                Link(N_("Map"), f"{PREFIX}/map", "map"),
                Link(N_("Services"), f"{PREFIX}/services", "pulse"),
            ],
        ),
        Section(
            N_("Kubernetes"),
            [
                Link(N_("Nodes"), f"{PREFIX}/nodes", "server"),
                Link(N_("Workloads"), f"{PREFIX}/workloads", "layers"),
                Link(N_("Pods"), f"{PREFIX}/pods", "box"),
                Link(N_("Containers"), f"{PREFIX}/containers", "chip"),
                Link(N_("Images"), f"{PREFIX}/images", "file"),
                Link(N_("Events"), f"{PREFIX}/events", "clock"),
            ],
        ),
        Section(N_("Portal"), [Link(N_("Home"), f"{PREFIX}/portal", "home")]),
    ],
    name=N_("Dashboard"),
    prefix=PREFIX,
)


def create_app(settings: Settings, account: ServiceAccount) -> FastAPI:
    @asynccontextmanager
    async def following(app: FastAPI) -> AsyncIterator[None]:
        state, key = app.state, settings.dashboard_key.get_secret_value()
        api = KubernetesApi(f"https://{account.address}", account.tls, account.headers)
        state.kubernetes, state.cluster = Kubernetes(account), Cluster(api, settings.job_namespace)
        state.services = Services(state.cluster, state.kubernetes, settings)
        state.readings = Reader(Prometheus(settings.monitoring))
        state.audit_trail = AuditTrail(state.http, key)
        with closing(state.cluster), closing(state.audit_trail):
            async with aclosing(state.kubernetes):
                yield

    app = build_app(settings, SITE, ROUTERS, following, DashboardVisit)
    app.add_api_route("/", _to_first_page)
    app.add_exception_handler(NoEntryError, login.offer_token)
    return app


async def _to_first_page() -> Response:
    return redirect(f"{PREFIX}/")
