"""From the configuration to what `drivers` runs, and what preflight says of it."""

from dataclasses import replace
from threading import Event
from types import SimpleNamespace

import pytest

from pai_formats.health.objects import pod_template
from pai_formats.problems import PaiError
from pai_management.bundle.gpu_parts import ROCM_PLUGIN_IMAGE
from pai_management.cluster.preflight import findings
from pai_management.cluster.preflight.findings import Caution
from pai_management.config import Gpus, Hardware
from pai_management.config.model import DriverSettings
from pai_management.services import images_of, load_catalog
from pai_management.services.drivers import Drivers
from tests.support.config_files import MACHINE_LIST, HeardProgress, load
from tests.support.imagined_machines import facts, machine, survey
from tests.support.services import make_configuration, rendered

AMD_MACHINES = MACHINE_LIST.replace("count: 4", "count: 4, resource: amd.com/gpu")
T4 = Gpus("T4", 2)


def plugins(config):
    daemons = (each for each in rendered(config, "drivers") if each["kind"] == "DaemonSet")
    pods = (pod_template(daemon)["spec"] for daemon in daemons)
    return {pod["nodeSelector"]["pai/device-plugin"]: pod["containers"][0]["image"] for pod in pods}


def images(config):
    return images_of([load_catalog()["drivers"].fitted_to(config)])


def test_a_cluster_with_no_cards_builds_runs_and_asks_nothing(tmp_path):
    config = make_configuration(tmp_path)
    assert (rendered(config, "drivers"), images(config), config.gpu_vendors) == ([], set(), set())
    nodes = [{"metadata": {"name": each.node_name, "labels": {}}} for each in config.machines]
    api = SimpleNamespace(find=lambda _: nodes)
    drivers = Drivers(SimpleNamespace(config=config, api=api, fleet={}), None, HeardProgress())
    drivers.prepare()
    drivers.prove({}, Event())


def test_each_vendor_gets_its_plugin_unless_the_admin_runs_one(tmp_path):
    nvidia = load(tmp_path)
    assert (list(plugins(nvidia)), images(nvidia)) == (["nvidia"], {"device-plugin"})
    amd = load(tmp_path, AMD_MACHINES)
    assert (plugins(amd), images(amd)) == ({"amd": ROCM_PLUGIN_IMAGE}, set())
    assert not rendered(load(tmp_path, services="drivers: {device-plugin: no}"), "drivers")


@pytest.mark.parametrize(
    ("text", "settings", "warned_of"),
    [
        ("drivers: {version: 580.65.06, install: false}", DriverSettings(False, 580), []),
        ("cluster: {nvidia-drivers-version: 535}", DriverSettings(branch=535), []),
        ("cluster: {nvidia-drivers-version: 384.111}", DriverSettings(), ["so old a driver"]),
        (
            """
            drivers:
              set-nvidia-runtime: false
              version: "410.73"
              pre-installed-nvidia-path: /usr/local/nvidia
            """,
            DriverSettings(),
            ["set-nvidia-runtime", "so old a driver", "pre-installed-nvidia-path"],
        ),
    ],
)
def test_openpais_section_is_read(tmp_path, text, settings, warned_of):
    config = load(tmp_path, services=text)
    assert config.services.drivers == settings
    for words, warning in zip(warned_of, config.warnings, strict=True):
        assert words in warning.cause


def test_a_version_that_is_none_is_refused_with_its_line(tmp_path):
    with pytest.raises(PaiError, match=r"services-configuration.yaml:2: .*driver's version"):
        load(tmp_path, services="drivers:\n  version: 580; reboot")


def test_openpais_label_keeps_drivers_off_one_machine(tmp_path):
    config = load(
        tmp_path, MACHINE_LIST.replace("hostname: one,", "hostname: one, no-drivers: yes,")
    )
    assert [each.takes_drivers for each in config.machines] == [True, False, True]


def cautions(declared, has_driver, **changes):
    worker = machine(2, hardware=replace(Hardware("usual", 4, 8192), gpus=declared), **changes)
    seen = facts(2, gpus=T4, has_nvidia_driver=has_driver)
    found = list(findings(survey(facts(1), seen, machines=[machine(1), worker])))
    assert all(isinstance(finding, Caution) for finding in found)
    return found


def test_preflight_says_that_a_driver_needs_a_package_mirror():
    [caution] = cautions(T4, has_driver=False)
    assert "package mirror" in caution.cause
    assert not cautions(T4, has_driver=True)
    assert not cautions(T4, has_driver=False, takes_drivers=False)


def test_preflight_says_how_to_use_cards_that_the_configuration_lacks():
    [caution] = cautions(None, has_driver=True)
    assert "gpu: {type: T4, count: 2, resource: nvidia.com/gpu}" in caution.fix
