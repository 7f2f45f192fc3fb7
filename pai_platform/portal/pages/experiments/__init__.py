"""The pages of experiments and their trials."""

from fastapi import APIRouter

from pai_platform.portal.pages.experiments import (
    charts,
    creation,
    downloads,
    experiment,
    listing,
    trials,
)

router = APIRouter()
# `creation` comes before `experiment`, which would take /experiments/new for a number.
for part in (listing, creation, experiment, trials, charts, downloads):
    router.include_router(part.router)
