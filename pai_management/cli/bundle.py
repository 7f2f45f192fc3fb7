"""`paictl bundle`."""

from dataclasses import replace
from pathlib import Path

import click

from pai_management.cli import options
from pai_management.config.model import BundleSource


@click.group()
def bundle() -> None:
    """Fetch everything that the machines need."""


@bundle.command()
@options.optional_config_path
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write one file, for --bundle on a host with no network.",
)
@click.option(
    "--arch",
    "architecture",
    type=click.Choice(["amd64", "arm64"]),
    help="Default: the configured machines' architectures, or else this host's.",
)
@click.option(
    "--source",
    type=click.Choice(["packages", "upstream"]),
    help="Where Kubernetes comes from. Default: as configured, or else packages.",
)
@click.option(
    "--with",
    "optional_services",
    multiple=True,
    metavar="NAME",
    help="Also an optional service, such as hadoop, that the configuration does not enable.",
)
@click.option(
    "--kubernetes",
    "version",
    metavar="VERSION",
    help="For `cluster upgrade --to VERSION --bundle`. The lock file stays as it is.",
)
@click.option("--update", is_flag=True, help="Take the newest packages, not the locked ones.")
def build(
    folder: Path | None,
    output: Path | None,
    architecture: str | None,
    source: BundleSource | None,
    optional_services: tuple[str, ...],
    version: str | None,
    update: bool,
) -> None:
    """Download, verify and assemble the programs and images, into the cache.

    The configuration folder gets the lock file. With no folder, it builds for the defaults.
    """
    from pai_management.bundle import BundleRequest, build_bundle, host_architecture
    from pai_management.bundle.kubernetes_versions import parse_version
    from pai_management.cli.output import terminal_progress
    from pai_management.config import load_configuration
    from pai_management.services import images_of, in_use, load_catalog, select

    config = load_configuration(folder) if folder else None
    catalog = load_catalog(folder)
    selection = select(catalog, optional_services)
    services = catalog if "all" in optional_services else in_use(catalog, config, selection)
    images = images_of(service.fitted_to(config) for service in services.values())
    requests = [BundleRequest(architecture or host_architecture(), optional_images=images)]
    if config:
        configured = sorted({machine.hardware.architecture for machine in config.machines})
        architectures = [architecture] if architecture else configured
        requests = [BundleRequest.of(config, name, images) for name in architectures]
    if output and len(requests) > 1:
        raise click.UsageError("A bundle file holds one architecture. Choose it with --arch.")
    if output and not output.parent.is_dir():
        raise click.BadParameter(f"There is no folder {output.parent}.", param_hint="--output")

    with terminal_progress() as progress:
        for request in requests:
            settings = replace(request.settings, source=source or request.settings.source)
            vendors = config.gpu_vendors if config else frozenset()
            request = replace(request, settings=settings, gpu_vendors=vendors)
            if version:
                request = request.ahead(parse_version(version))
            built = build_bundle(request, progress, output=output, update=update)
            for omission in built.omissions:
                progress.warn(omission)
            progress.note(
                f"The {built.architecture} bundle is ready: Kubernetes {built.kubernetes_version}, "
                f"containerd {built.containerd_version}, {len(built.files)} programs and "
                f"{len(built.images)} images from {built.source}."
            )
