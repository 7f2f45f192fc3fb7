"""What the `drivers` service will find. Nothing here stops Kubernetes from running."""

from collections.abc import Iterator

from pai_formats.gpus import NVIDIA_RESOURCE
from pai_formats.problems import Problem
from pai_management.cluster.facts import Facts
from pai_management.cluster.preflight.findings import Caution
from pai_management.cluster.survey import Survey
from pai_management.config.model import Machine


def check_gpus(survey: Survey, machine: Machine, facts: Facts) -> Iterator[Problem]:
    gpus = facts.gpus
    if not gpus or not machine.takes_jobs:
        return
    if not machine.hardware.gpus:
        entry = f"type: {gpus.model}, count: {gpus.count}, resource: {gpus.resource}"
        cause = "It has GPUs that its machine-sku does not list, so `drivers` will pass it over."
        yield Caution(cause, f"To use them, give it a machine-sku with `gpu: {{{entry}}}`.")
        return
    may_install = machine.takes_drivers and survey.config.services.drivers.installs
    if gpus.resource == NVIDIA_RESOURCE and may_install and not facts.has_nvidia_driver:
        yield Caution(
            "Its NVIDIA cards have no working driver. `service start` will install one from the "
            "machine's package mirror, and may ask for a reboot.",
            "If it has no mirror, install the driver by hand first.",
        )
