"""The portal: its pages, on the shell of site.py."""

from fastapi import FastAPI

from pai_platform.portal.navigation import PORTAL
from pai_platform.portal.pages import (
    accounts,
    alerts,
    audit,
    dashboard,
    experiments,
    files,
    home,
    install,
    job,
    job_charts,
    job_list,
    login,
    notebooks,
    openpai,
    profile,
    resources,
    submit,
)
from pai_platform.portal.site import build_app
from pai_platform.settings import Settings

ROUTERS = [
    login.router,
    home.router,
    job_list.router,
    job.router,
    job_charts.router,
    submit.router,
    experiments.router,
    notebooks.router,
    files.router,
    resources.router,
    accounts.router,
    audit.router,
    profile.router,
    alerts.router,
    install.router,
    dashboard.router,
    openpai.router,
]


def create_app(settings: Settings) -> FastAPI:
    return build_app(settings, PORTAL, ROUTERS)
