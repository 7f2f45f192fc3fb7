"""One plan for the machines, the services and the shared configuration."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from pai_management import config_sync
from pai_management.applying.roles import refuse_moved_platform, role_changes, stranded_data
from pai_management.applying.services import ServicePlan, choose_services, plan_services
from pai_management.cluster import bootup
from pai_management.cluster.preview import Intention, describe_plan
from pai_management.config import Configuration, Machine
from pai_management.machines import adding, removing
from pai_management.machines.draining import DEFAULT_WAIT_SECONDS
from pai_management.machines.naming import in_words
from pai_management.machines.refreshing import running_services
from pai_management.progress import Progress
from pai_management.remote import Fleet
from pai_management.remote.kubeconfig import fetch_kubeconfig
from pai_management.services import Cluster, load_catalog, open_cluster


@dataclass(frozen=True)
class Choices:
    bundle_file: Path | None = None
    skip_unreachable: bool = False
    accept_data_loss: bool = False
    wait_seconds: int = DEFAULT_WAIT_SECONDS
    """For the jobs on a machine that is removed."""


@dataclass(frozen=True)
class Application:
    """Nothing has changed yet, so the admin can be asked."""

    fleet: Fleet
    choices: Choices
    machines: bootup.Plan
    services: ServicePlan
    cluster: Cluster | None = None
    """None while Kubernetes does not answer."""
    newcomers: Sequence[Machine] = ()
    leaving: Sequence[Machine] = ()
    removal: removing.Removal | None = None
    push: config_sync.Push | None = None
    """None until an admin has pushed for the first time."""

    @property
    def config(self) -> Configuration:
        return self.machines.target.config

    @property
    def is_empty(self) -> bool:
        return not (self._changes_cluster or (self.push and self.push.changed))

    @property
    def takes_something_away(self) -> bool:
        return bool(self.leaving or self.services.stopping)

    def intentions(self) -> dict[str, Sequence[Intention]]:
        """By machine or service. Those that need no change are left out."""
        found = describe_plan(self.machines, self.fleet)
        nodes = self.machines.target.survey.nodes or {}
        for title, host in zip(list(found), self.machines.target.hosts, strict=False):
            roles = role_changes(host.machine, nodes.get(host.name))
            found[title] = [*map(Intention, roles), *found[title]]
        services = self.services
        others = {
            f"No longer listed: {in_words(self.leaving)}": self.removal.intentions()
            if self.removal
            else (),
            "The services": [
                *(
                    f"stop {name}, which is not enabled. Its data stays"
                    for name in services.stopping
                ),
                *([f"start {', '.join(services.starting)}"] if services.starting else ()),
                *(["let jobs onto the new machines"] if self.newcomers else ()),
            ],
            **{f"The service {name}": each for name, each in services.updating.items()},
            "The cluster's copy of the configuration": (
                [f"push {', '.join(self.push.changed)}"] if self.push and self.push.changed else []
            ),
        }
        found |= {title: list(map(Intention, each)) for title, each in others.items()}
        return {title: each for title, each in found.items() if each}

    def carry_out(self, progress: Progress) -> Sequence[str]:
        """The caller holds the cluster's lock. Returns the services that now run."""
        self._change_machines(progress)
        master = self.machines.target.master.machine
        fetch_kubeconfig(self.fleet[master.login], self.config, master)
        running = self.services.running
        if self._changes_cluster:
            # Opened anew, since there may be another master by now, or the first one.
            with open_cluster(self.config) as cluster:
                if not self.cluster and (copy := config_sync.read_copy(cluster.api)):
                    config_sync.plan_push(self.config, copy)  # Refuses an outdated folder.
                running = self._change_services(replace(cluster, fleet=self.fleet), progress)
        if self.cluster and self.push:
            # Planned again, since a service's start may have written to the folder.
            push = config_sync.plan_push(self.config, self.push.replacing)
            push.carry_out(self.cluster.api)
            if push.changed:
                progress.note(f"Pushed revision {push.revision} of the configuration.")
        return running

    @property
    def _changes_cluster(self) -> bool:
        is_settled = self.machines.is_empty and self.services.is_empty
        return not is_settled or bool(self.newcomers or self.leaving)

    def _change_machines(self, progress: Progress) -> None:
        bundle_file = self.choices.bundle_file
        # First, while the services and the routes still include those whose data has to move.
        if self.removal:
            self.removal.carry_out(progress, self.choices.wait_seconds, bundle_file)
        if self.cluster and self.newcomers:
            adding.bring_in(self.cluster, self.newcomers, progress, bundle_file)
        elif not self.removal:  # That ends with these steps itself.
            bootup.carry_out(self.machines, self.fleet, progress)

    def _change_services(self, cluster: Cluster, progress: Progress) -> Sequence[str]:
        self.services.switch_off(cluster, progress)
        return self.services.start(cluster, progress, self.choices.bundle_file)


@contextmanager
def plan_application(
    config: Configuration, fleet: Fleet, progress: Progress, choices: Choices
) -> Iterator[Application]:
    """Changes nothing, and raises every reason not to go on."""
    catalog = load_catalog(config.folder)
    target = bootup.examine(
        config, fleet, progress, choices.bundle_file, skip_unreachable=choices.skip_unreachable
    )
    machines, survey = bootup.make_plan(target), target.survey
    if survey.nodes is None or not survey.control_planes:
        yield Application(fleet, choices, machines, choose_services(catalog, config, {}))
        return

    with ExitStack() as opened:
        cluster = replace(opened.enter_context(open_cluster(config)), fleet=fleet)
        # A folder that lacks another admin's push would undo it, so that is refused.
        copy = config_sync.read_copy(cluster.api)
        push = config_sync.plan_push(config, copy) if copy else None
        running = [catalog[name] for name in running_services(cluster.api) if name in catalog]
        if running:
            refuse_moved_platform(config, survey.nodes)
        for caution in stranded_data(config, survey.nodes, running):
            progress.warn(caution)
        with progress.step("Compare the services"):
            services = plan_services(cluster, catalog, survey, progress, choices.bundle_file)

        held = adding.half_added(cluster.api)
        newcomers = [
            machine
            for machine in config.machines
            if machine.node_name in held or (running and machine.node_name not in survey.nodes)
        ]
        removal = None
        if leaving := removing.unlisted_machines(cluster):
            removal = opened.enter_context(
                removing.plan_removal(
                    cluster, leaving, progress, accept_data_loss=choices.accept_data_loss
                )
            )
        yield Application(
            fleet, choices, machines, services, cluster, newcomers, leaving, removal, push
        )
