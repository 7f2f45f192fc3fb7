"""Spark runs a job image, which has to be in the registry before the service starts."""

from pai_formats.images import REGISTRY, ImageName
from pai_formats.problems import PaiError, Problem
from pai_management.images.building import Cookbook
from pai_management.images.publishing import open_registry, push_image
from pai_management.progress import Progress
from pai_management.services import Cluster


def provide_job_image(cluster: Cluster, progress: Progress, may_build: bool, service: str) -> None:
    """Builds and pushes the service's image, unless the registry has it."""
    if service != "spark":
        return
    name = ImageName.parse(str(cluster.config.services.sections[service]["image"]))
    if name.registry != REGISTRY or name.digest:
        return
    with open_registry(cluster) as registry:
        if registry.has(name):
            return
    cookbook = Cookbook(cluster.config)
    if name.path not in cookbook.for_jobs or name.tag != "latest":
        fix = "Push it, or correct `image` under `spark` in services-configuration.yaml."
        raise PaiError(Problem(f"The registry has no image {name}.", fix, service))
    if not may_build:
        fix = (
            f"Where there is a network, run `paictl image build -n {name.path} -o FILE`. "
            "Then run `paictl image load -p DIR FILE` here."
        )
        raise PaiError(Problem(f"Neither the registry nor the bundle has {name}.", fix, service))
    image = cookbook.build(name.path, progress)
    with open_registry(cluster) as registry:
        push_image(registry, name, image, progress)
