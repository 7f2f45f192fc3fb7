"""The portal: its pages, on the shell of site.py."""

from fastapi import FastAPI

from pai_platform.portal.navigation import PORTAL
from pai_platform.portal.pages import (
    experiments,
    files,
    install,
    job,
    job_charts,
    job_list,
    login,
    notebooks,
    openpai,
    submit,
)
from pai_platform.portal.site import build_app
from pai_platform.settings import Settings

ROUTERS = [
    login.router,
    job_list.router,
    job.router,
    job_charts.router,
    submit.router,
    experiments.router,
    notebooks.router,
    files.router,
    install.router,
    openpai.router,
]


def create_app(settings: Settings) -> FastAPI:
    return build_app(settings, PORTAL, ROUTERS)
