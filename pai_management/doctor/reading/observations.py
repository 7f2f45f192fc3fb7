"""All that doctor's checks go by, gathered in three rounds. No failure hides the rest."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NoReturn, TypeVar

from pai_formats.problems import PaiError, Problem
from pai_management.bundle import Bundle
from pai_management.bundle.build import cached_bundle
from pai_management.certificates import Reading, read_certificates
from pai_management.cluster.facts import Facts
from pai_management.cluster.survey import Survey, take_survey
from pai_management.cluster.target import has_joined
from pai_management.config import Configuration, Login, Machine
from pai_management.doctor.reading.objects import Objects, read_objects
from pai_management.doctor.reading.probes import Soundings, take_soundings
from pai_management.doctor.reading.vitals import Vitals, read_vitals
from pai_management.gpus import GpuFacts, read_gpu_facts
from pai_management.machine_paths import CONTAINERD_ROOT, INSTALL_ROOT, STATE
from pai_management.remote import Connection, Fleet, for_each
from pai_management.services import Catalog, load_catalog, open_cluster

T = TypeVar("T")

KUBELET_FOLDERS = ("/var/lib/kubelet", CONTAINERD_ROOT)
"""Kubelet evicts pods when the disk of one of these runs short."""
_SYSTEM_FOLDERS = (*KUBELET_FOLDERS, STATE, INSTALL_ROOT, "/etc", "/run", "/var/log")


@dataclass(frozen=True)
class Observations:
    survey: Survey
    catalog: Catalog
    vitals: Mapping[Machine, Vitals] = field(default_factory=dict)
    soundings: Mapping[Machine, Soundings] = field(default_factory=dict)
    gpus: Mapping[Machine, GpuFacts] = field(default_factory=dict)
    certificates: Reading | None = None
    objects: Objects | None = None
    """None if Kubernetes does not answer."""
    bundles: Mapping[str, Bundle] | None = None
    """By architecture. None unless this computer's cache holds them."""
    failures: tuple[Problem, ...] = ()
    """Why something that should have answered could not be read."""
    at: datetime = field(default_factory=lambda: datetime.now(UTC))

    @property
    def config(self) -> Configuration:
        return self.survey.config

    @property
    def names(self) -> list[str]:
        return [machine.node_name for machine in self.config.machines]

    def members(self) -> Iterator[tuple[Machine, Facts, Vitals]]:
        """The machines that have joined the cluster, and answered."""
        return ((m, self.survey.facts[m], vitals) for m, vitals in self.vitals.items())

    def machine(self, name: str) -> Machine | None:
        return next((m for m in self.config.machines if m.node_name == name), None)

    def log(self, folder: str) -> str:
        logs = (each.logs.get(folder) for each in self.soundings.values())
        return next(filter(None, logs), "")


def observe(config: Configuration, fleet: Fleet) -> Observations:
    catalog, survey = load_catalog(config.folder), take_survey(config, fleet)
    fleet = _Answering({machine.login: fleet[machine.login] for machine in survey.facts})
    members = [machine for machine, facts in survey.facts.items() if has_joined(facts)]
    failures: list[Problem] = []

    def attempt(read: Callable[[], T]) -> T | None:
        try:
            return read()
        except PaiError as error:
            failures.extend(error.problems)
            return None

    def on_each(machines: Iterable[Machine], read: Callable[[Machine], T]) -> dict[Machine, T]:
        answers = for_each(machines, lambda machine: (machine, attempt(lambda: read(machine))))
        return {machine: answer for machine, answer in answers if answer is not None}

    def vitals_of(machine: Machine) -> Vitals:
        folders = [*system_folders(config, machine), *data_folders(config, catalog, machine)]
        return read_vitals(fleet[machine.login], folders, machine.is_control_plane)

    with ThreadPoolExecutor() as pool:
        asked = pool.submit(attempt, lambda: _ask_kubernetes(survey, catalog))
        bundles = pool.submit(_cached_bundles, survey)
        certificates = pool.submit(read_certificates, config, fleet)
        vitals = on_each(members, vitals_of)
        with_cards = (machine for machine in members if machine.gpu_vendor)
        gpus = on_each(with_cards, lambda machine: read_gpu_facts(fleet[machine.login]))
        objects = asked.result()
        soundings = on_each(members, lambda m: take_soundings(fleet[m.login], survey, objects, m))
    return Observations(
        survey,
        catalog,
        vitals,
        soundings,
        gpus,
        certificates.result(),
        objects,
        bundles.result(),
        tuple(failures),
    )


def system_folders(config: Configuration, machine: Machine) -> list[str]:
    return [*_SYSTEM_FOLDERS, *[config.kubernetes.etcd_data_path] * machine.is_control_plane]


def data_folders(config: Configuration, catalog: Catalog, machine: Machine) -> dict[str, str]:
    """Each with its service's name."""
    return {
        folder: service.name
        for service in catalog.values()
        if service.declared.data and machine in service.machines(config)
        for folder in service.data_folders(config, machine)
    }


class _Answering(dict[Login, Connection]):
    """A fleet in which nobody waits a second time for a dead machine."""

    def __missing__(self, login: Login) -> NoReturn:
        raise PaiError(Problem("It does not answer.", "Run `paictl doctor`.", login.host))


def _ask_kubernetes(survey: Survey, catalog: Catalog) -> Objects | None:
    # An API server without its etcd would let every request run into its time limit.
    if survey.nodes is None:
        return None
    with open_cluster(survey.config) as cluster:
        return read_objects(cluster, catalog)


def _cached_bundles(survey: Survey) -> dict[str, Bundle] | None:
    architectures = {facts.architecture for facts in survey.facts.values()}
    try:
        return {each: cached_bundle(survey.config, each) for each in architectures}
    except PaiError:
        return None
