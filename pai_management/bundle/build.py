"""From a configuration to its bundle. Work whose result is in the cache is not done again."""

from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from pai_formats.problems import PaiError, Problem
from pai_management.bundle.balancer import balancer_files
from pai_management.bundle.bundle_file import load_into_cache, read_contents, write_bundle_file
from pai_management.bundle.debian_index import DebianIndex
from pai_management.bundle.debian_layers import DEBIAN_RELEASE
from pai_management.bundle.etcd_tools import etcd_tools
from pai_management.bundle.gpu_parts import gpu_parts
from pai_management.bundle.job_runtime import job_runtime
from pai_management.bundle.kubernetes_versions import choose_version, newest_patch, satisfies
from pai_management.bundle.lock_file import Lock, LockedBundle, read_lock_file, update_lock_file
from pai_management.bundle.model import ARCHITECTURES, Blob, Bundle, host_architecture
from pai_management.bundle.packages_source import kubectl_from_packages, kubernetes_from_packages
from pai_management.bundle.recipe_images import image_from_recipe
from pai_management.bundle.recipes import Recipe, read_recipes
from pai_management.bundle.store import Store
from pai_management.bundle.upstream_source import (
    GRAFANA,
    flannel_images,
    grafana_image,
    kubernetes_from_upstream,
)
from pai_management.bundle.workshop import Workshop, in_parallel
from pai_management.config.model import BundleSettings, Configuration, GpuVendor
from pai_management.local_files import cache_folder, writing_to
from pai_management.progress import Progress


@dataclass(frozen=True)
class BundleRequest:
    architecture: str
    settings: BundleSettings = field(default_factory=BundleSettings)
    with_flannel: bool = False
    folder: Path | None = None
    """The configuration folder, with its lock file and its own recipes."""
    optional_images: frozenset[str] = frozenset()
    """Of the recipes that say `optional`, only these are built."""
    gpu_vendors: frozenset[GpuVendor] = frozenset()
    with_balancer: bool = False
    writes_lock_file: bool = True

    @classmethod
    def of(
        cls, config: Configuration, architecture: str, optional_images: Iterable[str] = ()
    ) -> "BundleRequest":
        kubernetes = config.kubernetes
        return cls(
            architecture,
            kubernetes.bundle,
            with_flannel=kubernetes.pod_network == "flannel",
            folder=config.folder,
            optional_images=frozenset(optional_images),
            with_balancer=config.needs_balancer,
        )

    def ahead(self, kubernetes_version: str) -> "BundleRequest":
        """For a version that the cluster does not have yet, so its lock file stays as it is."""
        version = newest_patch(kubernetes_version, self.settings.source)
        settings = replace(self.settings, kubernetes_version=version)
        return replace(self, settings=settings, writes_lock_file=False)


def obtain_bundle(
    config: Configuration,
    architecture: str,
    progress: Progress,
    *,
    file: Path | None = None,
    optional_images: Iterable[str] = (),
) -> Bundle:
    """From `file` with no network; else from the cache, fetching and building what it lacks."""
    return build_bundle(
        BundleRequest.of(config, architecture, optional_images), progress, file=file
    )


def build_bundle(
    request: BundleRequest,
    progress: Progress,
    *,
    file: Path | None = None,
    output: Path | None = None,
    update: bool = False,
) -> Bundle:
    """`output` gets a bundle file. `update` chooses every package anew, whatever is locked."""
    settings, folder = request.settings, request.folder
    if request.architecture not in ARCHITECTURES:
        cause = f"There is no bundle for {request.architecture} machines."
        raise PaiError(Problem(cause, f"Use {' or '.join(ARCHITECTURES)} machines."))
    name = f"{settings.source}/{request.architecture}"
    recipes = [
        recipe
        for recipe in read_recipes(folder)
        if not recipe.ingredients.optional or recipe.name in request.optional_images
    ]
    locked = read_lock_file(folder) if folder else {}
    store = open_cache()
    with writing_to(store.folder):
        earlier = _open_bundle_file(file, request, store, progress) if file else locked.get(name)

    version = _kubernetes_version(settings, earlier, locked)
    lock = Lock(store, version, earlier, renew=update)
    workshop = Workshop(store, lock, request.architecture, settings, progress, file)
    with closing(workshop), writing_to(store.folder):
        bundle = _assemble(workshop, request, recipes, version)
    if folder and request.writes_lock_file:
        update_lock_file(folder, name, lock.with_unasked_parts(), store)
    if output:
        with progress.step(f"Write {output}"):
            write_bundle_file(output, bundle, lock.bundle, store, progress)
    return bundle


def cached_bundle(config: Configuration, architecture: str) -> Bundle:
    """Kubernetes' part of it, with no network and no change to the lock file. Raises otherwise."""
    request, store = BundleRequest.of(config, architecture), open_cache()
    settings, locked = request.settings, read_lock_file(config.folder)
    earlier = locked.get(f"{settings.source}/{architecture}")
    version = _kubernetes_version(settings, earlier, locked)
    lock = Lock(store, version, earlier, renew=False)
    # The cache takes the place of a bundle file, which keeps the workshop off the network.
    with closing(
        Workshop(store, lock, architecture, settings, Progress(), store.folder)
    ) as offline:
        return _assemble(offline, request, [], version)


def fetch_kubectl(progress: Progress) -> Blob:
    """The default bundle's kubectl for this host, and nothing else of it."""
    settings, store = BundleSettings(), open_cache()
    version = choose_version(None, settings.source, ())
    lock = Lock(store, version, None, renew=False)
    with closing(Workshop(store, lock, host_architecture(), settings, progress)) as workshop:
        [kubectl] = kubectl_from_packages(workshop, version)
    return kubectl.blob


def _kubernetes_version(
    settings: BundleSettings, earlier: LockedBundle | None, locked: dict[str, LockedBundle]
) -> str:
    same_source = [other for key, other in locked.items() if key.startswith(f"{settings.source}/")]
    kept = [bundle.kubernetes for bundle in (earlier, *same_source) if bundle]
    return choose_version(settings.kubernetes_version, settings.source, kept)


def open_cache() -> Store:
    return Store(cache_folder().absolute() / "bundle")


def _assemble(
    workshop: Workshop, request: BundleRequest, recipes: list[Recipe], version: str
) -> Bundle:
    debian = DebianIndex(workshop, DEBIAN_RELEASE)
    with_grafana = request.settings.source == "upstream" and GRAFANA in request.optional_images
    jobs: list[Callable[[], Any]] = [
        partial(kubernetes_from_packages, workshop, debian, version)
        if request.settings.source == "packages"
        else partial(kubernetes_from_upstream, workshop, version),
        partial(flannel_images, workshop) if request.with_flannel else dict,
        partial(grafana_image, workshop) if with_grafana else dict,
        partial(job_runtime, workshop, debian),
        partial(balancer_files, workshop, debian) if request.with_balancer else list,
        partial(gpu_parts, workshop, request.gpu_vendors),
        *(partial(image_from_recipe, workshop, debian, recipe) for recipe in recipes),
    ]
    kubernetes, flannel, grafana, runtime, balancer, gpus, *images = in_parallel(jobs)
    own_images = {recipe.name: image for recipe, image in zip(recipes, images, strict=True)}
    return Bundle(
        architecture=request.architecture,
        source=request.settings.source,
        kubernetes_version=version,
        image_repository=kubernetes.image_repository,
        etcd_tag=kubernetes.tags.etcd,
        coredns_tag=kubernetes.tags.coredns,
        containerd_version=kubernetes.containerd_version,
        files=(*kubernetes.files, *runtime, *balancer, *gpus.files),
        images=kubernetes.images | flannel | grafana | gpus.images | own_images,
        omissions=gpus.omissions,
        master_files=etcd_tools(workshop, debian, kubernetes.images["etcd"]),
    )


def _open_bundle_file(
    file: Path, request: BundleRequest, store: Store, progress: Progress
) -> LockedBundle:
    contents = read_contents(file)
    settings, version = request.settings, contents.lock.kubernetes
    held_and_wanted = {
        "architecture": (contents.architecture, request.architecture),
        "source": (contents.source, settings.source),
    }
    if not satisfies(version, settings.kubernetes_version):
        held_and_wanted["Kubernetes version"] = (version, str(settings.kubernetes_version))
    fix = f"Build it with `paictl bundle build -p DIR --arch {request.architecture} -o FILE`."
    problems = [
        Problem(f"This bundle's {what} is {held}, but the cluster's is {wanted}.", fix, str(file))
        for what, (held, wanted) in held_and_wanted.items()
        if held != wanted
    ]
    if problems:
        raise PaiError(*problems)
    load_into_cache(file, contents, store, progress)
    return contents.lock
