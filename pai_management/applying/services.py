"""The services' part of `cluster apply`: which to start, update and switch off."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from pai_formats.health.services import Switch
from pai_management.cluster.survey import Survey
from pai_management.config import Configuration
from pai_management.images import provide_job_image
from pai_management.progress import Progress
from pai_management.services import Catalog, Cluster, Selection, in_use, start_services
from pai_management.services.manifests import WORKLOADS
from pai_management.services.objects import find_objects
from pai_management.services.records import Record, have_run, read_records, write_record
from pai_management.services.rehearsal import rehearse_services
from pai_management.services.release import refuse_newer_cluster
from pai_management.services.selection import plan_start
from pai_management.services.stopping import stop_service


@dataclass(frozen=True)
class ServicePlan:
    catalog: Catalog
    """Those that the configuration enables, and those that have run unless it disables them."""
    running: Sequence[str]
    """Once the plan is carried out."""
    starting: Sequence[str]
    updating: Mapping[str, Sequence[str]]
    """What would be done to each. It reads on after "would"."""
    stopping: Sequence[str] = ()
    notes: Sequence[str] = ()

    @property
    def is_empty(self) -> bool:
        return not (self.starting or self.updating or self.stopping)

    def switch_off(self, cluster: Cluster, progress: Progress) -> None:
        records = read_records(cluster.api)
        for name in self.stopping:
            with progress.step(f"Stop {name}"):
                stop_service(cluster.api, name, Record(Switch.OFF, records[name].kinds, True))

    def start(self, cluster: Cluster, progress: Progress, bundle_file: Path | None) -> list[str]:
        """Returns the names of those that are now ready."""
        for name, record in read_records(cluster.api).items():
            if record.is_disabled and name in self.catalog:
                write_record(cluster.api, name, Record(Switch.STOPPED, record.kinds))
        return start_services(
            cluster,
            self.catalog,
            Selection(),
            progress,
            bundle_file=bundle_file,
            before_each=partial(provide_job_image, cluster, progress, not bundle_file),
        )


def choose_services(
    catalog: Catalog, config: Configuration, records: Mapping[str, Record]
) -> ServicePlan:
    """From the records alone. One that an admin stopped by name stays off."""
    switches = {name: each.switch for name, each in records.items() if not each.is_disabled}
    known = have_run(records).intersection(switches, catalog)
    kept = [name for name in known if not catalog[name].is_disabled(config)]
    enabled = in_use(catalog, config, Selection(), kept)
    start = plan_start(enabled, Selection(), switches)
    # One whose folder is gone comes first, and each of the others before its prerequisites.
    ordered = [*(name for name in records if name not in catalog), *reversed(list(catalog))]
    return ServicePlan(
        enabled,
        running=start.names,
        starting=[name for name in start.names if switches.get(name) is not Switch.ON],
        updating={},
        stopping=[n for n in ordered if n not in enabled and switches.get(n) is Switch.ON],
        notes=[
            f"{name} stays off. To start it: paictl service start -n {name}"
            for name in enabled
            if switches.get(name) is Switch.OFF
        ],
    )


def plan_services(
    cluster: Cluster, catalog: Catalog, survey: Survey, progress: Progress, bundle_file: Path | None
) -> ServicePlan:
    refuse_newer_cluster(cluster.api)
    config, records = cluster.config, read_records(cluster.api)
    plan = choose_services(catalog, config, records)
    on = [catalog[name].fitted_to(config) for name in plan.running if name not in plan.starting]
    inventories = {machine: facts.inventory for machine, facts in survey.facts.items()}
    found = rehearse_services(cluster, on, records, inventories, progress, bundle_file)
    if "drivers" in found and (nodes := _lacking_driver(survey)):
        found["drivers"].append(f"install NVIDIA's driver on {', '.join(nodes)}")
    half_stopped = [
        name
        for name, record in records.items()
        if record.is_disabled
        and name not in plan.catalog
        and find_objects(cluster.api, name, (k for k in record.kinds if k.name in WORKLOADS))
    ]
    return replace(
        plan,
        updating={name: summaries for name, summaries in found.items() if summaries},
        stopping=[*half_stopped, *plan.stopping],
    )


def _lacking_driver(survey: Survey) -> list[str]:
    return [
        machine.node_name
        for machine, facts in survey.facts.items()
        if survey.config.services.drivers.installs and machine.takes_drivers
        if machine.gpu_vendor == "nvidia" and facts.gpus and not facts.has_nvidia_driver
    ]
