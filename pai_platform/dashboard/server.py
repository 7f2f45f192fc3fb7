"""The dashboard's process."""

from pai_formats.problems import PaiError, Problem
from pai_platform.dashboard.app import create_app
from pai_platform.kube.service_account import ServiceAccount
from pai_platform.serving import WebServer
from pai_platform.settings import Settings


def main(settings: Settings) -> None:
    if (account := ServiceAccount.find()) is None:
        cause = "The dashboard has no Kubernetes service account."
        raise PaiError(Problem(cause, "Start it with `paictl service start -n k8s-dashboard`."))
    server = WebServer(create_app(settings, account), settings)
    server.run(settings.dashboard_port, service="k8s-dashboard")
