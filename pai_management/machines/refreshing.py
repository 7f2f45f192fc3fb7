"""Telling the services that run of a changed list of machines."""

from pathlib import Path

from pai_formats.health.services import Switch
from pai_management.progress import Progress
from pai_management.services import Cluster, Selection, load_catalog, start_services
from pai_management.services.api import Api
from pai_management.services.records import read_records


def running_services(api: Api) -> set[str]:
    return {name for name, record in read_records(api).items() if record.switch is Switch.ON}


def refresh_services(cluster: Cluster, progress: Progress, bundle_file: Path | None) -> None:
    if running_services(cluster.api):
        _refresh(cluster, Selection(), progress, bundle_file)


def refresh_alone(
    cluster: Cluster, name: str, progress: Progress, bundle_file: Path | None
) -> None:
    """Not even its prerequisites."""
    others = load_catalog(cluster.config.folder).keys() - {name}
    _refresh(cluster, Selection(frozenset({name}), frozenset(others)), progress, bundle_file)


def _refresh(
    cluster: Cluster, selection: Selection, progress: Progress, bundle_file: Path | None
) -> None:
    catalog = load_catalog(cluster.config.folder)
    start_services(
        cluster, catalog, selection, progress, bundle_file=bundle_file, only_running=True
    )
