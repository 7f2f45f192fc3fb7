"""`cluster restore`: check that the archive fits, say what would happen, and then do it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from pai_formats.problems import PaiError, Problem
from pai_management.backup import control_plane, foresight
from pai_management.backup.data import services_with_data, swap_data, unpack_data
from pai_management.backup.hdfs import refuse_foreign_blocks
from pai_management.backup.opening import OpenedBackup
from pai_management.backup.resuming import resume_services
from pai_management.bundle import obtain_bundle
from pai_management.cluster.bootup import lock_or_explain
from pai_management.cluster.preflight import raise_or_warn, run_preflight
from pai_management.cluster.survey import count_machines, take_survey
from pai_management.config import Configuration
from pai_management.progress import Progress
from pai_management.remote import Fleet, connect_all
from pai_management.services import Catalog, load_catalog, open_cluster
from pai_management.services.release import refuse_newer_cluster


@dataclass(frozen=True)
class Options:
    only_data: bool = False
    bundle_file: Path | None = None
    skip_unreachable: bool = False


@dataclass(frozen=True)
class Restore:
    """Nothing has changed yet. Whatever an earlier run got done, this one does all of it again."""

    backup: OpenedBackup
    config: Configuration
    catalog: Catalog
    fleet: Fleet
    options: Options
    rebuild: control_plane.Rebuild | None
    """None if Kubernetes stays as it is."""
    replaced: Sequence[str]
    """The services that have data on the master now."""

    def carry_out(self, progress: Progress) -> list[str]:
        """Returns the services that are ready."""
        backup, config, rebuild = self.backup, self.config, self.rebuild
        holder = self.fleet[config.platform_master.login]
        unpack_data(backup, config, holder, progress)
        if rebuild:
            rebuild.empty_machines(self.fleet, progress)
        if backup.data_parts:
            with progress.step("Put the data in place"):
                aside = swap_data(backup, config, holder)
            if aside:
                listing = "".join(f"\n  {folder}" for folder in aside)
                progress.note(f"The earlier data is kept until you delete it:{listing}")
        if rebuild:
            rebuild.start_kubernetes(self.fleet, progress)
        with open_cluster(config) as cluster:
            return resume_services(
                cluster,
                self.catalog,
                backup.data_parts,
                progress,
                self.options.bundle_file,
                is_rebuilt=bool(rebuild),
            )


@contextmanager
def open_restore(
    backup: OpenedBackup, config: Configuration, options: Options, progress: Progress
) -> Iterator[Restore]:
    """Holds the cluster's lock, or raises every reason not to go on."""
    catalog = load_catalog(config.folder)
    if not options.only_data:
        raise_or_warn(foresight.check_configuration(backup, config), progress)
    elif not backup.data_parts:
        cause = "It was taken before any service had started, so it holds no data."
        raise PaiError(Problem(cause, "Leave --only-data out.", str(backup.archive.path)))
    with (
        connect_all(machine.login for machine in config.machines) as fleet,
        lock_or_explain(config, fleet, "cluster restore", progress),
    ):
        rebuild = None
        if options.only_data:
            with open_cluster(config) as cluster:
                refuse_newer_cluster(cluster.api)
        else:
            rebuild = _plan_rebuild(backup, config, fleet, options, progress)
        refuse_foreign_blocks(backup, config, fleet)
        holder = fleet[config.platform_master.login]
        replaced = services_with_data(config, holder, backup.data_parts)
        yield Restore(backup, config, catalog, fleet, options, rebuild, replaced)


def _plan_rebuild(
    backup: OpenedBackup, config: Configuration, fleet: Fleet, options: Options, progress: Progress
) -> control_plane.Rebuild:
    with progress.step(f"Check {count_machines(len(config.machines))}"):
        survey = take_survey(config, fleet)
        raise_or_warn(foresight.check_absences(survey, options.skip_unreachable), progress)
        staying = foresight.survivors(backup, survey)
        foreseen = foresight.once_emptied(backup, survey, staying)
        run_preflight(replace(foreseen, unreachable={}), progress)
    bundles = {
        architecture: obtain_bundle(config, architecture, progress, file=options.bundle_file)
        for architecture in sorted({facts.architecture for facts in survey.facts.values()})
    }
    for version in {bundle.kubernetes_version for bundle in bundles.values()}:
        raise_or_warn(foresight.check_version(backup, config, version), progress)
    return control_plane.Rebuild(backup, survey, staying, bundles)
