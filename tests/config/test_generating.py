import tempfile
from pathlib import Path

import jsonschema
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from pai_management.config import Gpus, Hardware, KubernetesSettings, Secrets, resolve_secrets
from pai_management.config.schemas import json_schema
from pai_management.progress import Progress
from tests.support.config_files import HeardProgress, generate, quick_start_of, refusals

THREE = "machines: [192.0.2.1-3]\nssh-username: admin\nssh-password: 007\nssh-port: 10080\n"
EVERYTHING = """\
machines:
  - {host: gate-side, address: 192.0.2.1, cores: 2, memory: 1536Mi, ssh-jump-host: none}
  - {host: 192.0.2.2, ssh-port: 2222, ssh-password: other}
  - 192.0.2.3
ssh-username: admin
ssh-password: shared
ssh-keyfile-path: quick-start.yaml
ssh-known-hosts: known_hosts
ssh-jump-host: {host: gate, ssh-username: me, ssh-password: outer}
master-takes-jobs: true
cluster-id: "1e4"
admin-password: a good password
data-path: /srv/pai/
dns: 192.0.2.53
load-balance-ip: 192.0.2.100
service-cluster-ip-range: 10.96.0.0/12
pod-ip-range: 10.32.0.0/16
pod-network: host-gw
etcd-data-path: /srv/etcd
qos-switch: false
kubernetes-version: v1.30
bundle-source: upstream
registry-mirror: registry.example.com:5000/k8s
download-mirror: https://files.example.com/
proxy: {https: "http://me:pw@proxy.example.com:3128", no-proxy: [.example.com]}
"""


def contents(folder):
    return {file.name: file.read_text() for file in folder.iterdir()}


def roles(config):
    return [(m.is_control_plane, m.is_platform_master, m.takes_jobs) for m in config.machines]


def test_the_usual_folder(tmp_path):
    config = generate(tmp_path, THREE)
    assert {file.name: file.stat().st_mode & 0o777 for file in config.folder.iterdir()} == {
        "cluster-configuration.yaml": 0o600,
        "kubernetes-configuration.yaml": 0o644,
        "services-configuration.yaml": 0o600,
        "k8s-role-definition.yaml": 0o644,
        "secrets.yaml": 0o600,
    }
    assert roles(config) == [(True, True, False), (False, False, True), (False, False, True)]
    assert {(m.login.port, m.login.password) for m in config.machines} == {(10080, "007")}
    assert (config.kubernetes, config.warnings) == (KubernetesSettings(), ())


def test_a_mirror_s_password_is_kept_from_other_users(tmp_path):
    config = generate(tmp_path, f"{THREE}download-mirror: https://me:pw@files.example.com/")
    assert (config.folder / "kubernetes-configuration.yaml").stat().st_mode & 0o777 == 0o600


def test_a_lone_machine_does_everything(tmp_path):
    assert roles(generate(tmp_path, "machines: [192.0.2.1]")) == [(True, True, True)]


def test_every_key_reaches_the_folder(tmp_path):
    config = generate(tmp_path, EVERYTHING)
    quick_start = quick_start_of(tmp_path, EVERYTHING)
    master = config.master
    assert tuple(machine.login for machine in config.machines) == quick_start.logins
    assert config.kubernetes == quick_start.keys.settings()
    assert (master.address, master.takes_jobs) == ("192.0.2.1", True)
    assert (master.hardware.cores, master.hardware.memory_mib) == (2, 1536)
    assert (config.services.cluster_id, config.services.data_path) == ("1e4", "/srv/pai")
    assert resolve_secrets(config, None, Progress()).admin_password == "a good password"
    assert (config.folder / "kubernetes-configuration.yaml").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("text", [THREE, EVERYTHING, "machines: [192.0.2.1]"])
def test_the_files_meet_their_schemas(tmp_path, text):
    folder = generate(tmp_path, text, [{"gpus": Gpus("T4", 1)}]).folder
    for kind in ("cluster", "kubernetes", "services"):
        data = yaml.safe_load((folder / f"{kind}-configuration.yaml").read_text())
        jsonschema.validate(data, json_schema(kind))
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(data | {"surprise": 1}, json_schema(kind))
    jsonschema.validate(yaml.safe_load(EVERYTHING), json_schema("quick-start"))


def test_alike_machines_share_a_type(tmp_path):
    gpus = Gpus("NVIDIA A100 (80GB)", 8)
    changes = [{"disk_gib": 100}, {"memory_mib": 31_990}, {}, {"gpus": gpus}]
    config = generate(tmp_path, "machines: [192.0.2.1-4]", changes)
    first, second, third, fourth = (machine.hardware for machine in config.machines)
    assert second == third == Hardware("cpu8-mem31.2", 8, 31_990, "debian12", "amd64", 500)
    assert (first.name, first.disk_gib) == ("cpu8-mem31", 100)
    assert (fourth.name, fourth.gpus.model) == (
        "cpu8-mem31-8x-nvidia-a100-80gb",
        "NVIDIA-A100-80GB",
    )


@pytest.mark.parametrize(
    ("hostname", "node_name"),
    [
        ("MG357", "mg357"),
        ("gpu_1.Lab", "gpu-1.lab"),
        ("a" * 40 + "." + "b" * 40, "a" * 40),
        ("007", "007"),
    ],
)
def test_node_names_suit_kubernetes(tmp_path, hostname, node_name):
    master = generate(tmp_path, THREE, [{"hostname": hostname}]).master
    assert (master.hostname, master.node_name) == (hostname.lower(), node_name)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ([{"hostname": "VM"}, {"hostname": "vm"}], "is called `vm`"),
        ([{"address": "192.0.2.2"}], "has the address 192.0.2.2"),
        ([{"address": "10.244.3.1"}], "holds 10.244.3.1"),
    ],
)
def test_what_ssh_found_is_checked_before_anything_is_written(tmp_path, changes, expected):
    assert expected in refusals(generate, tmp_path, THREE, changes)[0]
    assert not (tmp_path / "out").exists()


def test_existing_files_are_kept_with_a_notice(tmp_path):
    folder = generate(tmp_path, THREE).folder
    before = contents(folder)
    (folder / "kubernetes-configuration.yaml").unlink()
    progress = HeardProgress()
    generate(tmp_path, "machines: [192.0.2.9]", progress=progress)
    assert contents(folder) == before
    assert [note.split()[0] for note in progress.notes] == ["Kept", "Wrote", "Kept", "Kept"]


def test_force_replaces_all_but_the_secrets(tmp_path):
    folder = generate(tmp_path, THREE).folder
    before = contents(folder)["secrets.yaml"]
    others = Secrets("other-password", "b", "c")
    config = generate(tmp_path, "machines: [192.0.2.9]", force=True, recovered=others)
    assert config.master.address == "192.0.2.9"
    assert contents(folder)["secrets.yaml"] == before


def test_an_emptied_folder_gets_the_clusters_secrets_back(tmp_path):
    recovered = Secrets("0123456", "token secret", "database")
    config = generate(tmp_path, THREE, recovered=recovered)
    assert resolve_secrets(config, None, Progress()) == recovered


AWKWARD = ["0123456", "1e-400", "no", "null", "~", " a ", "{a}", "a: b #c", "\u201ca\u201d", "<a>"]
texts = st.sampled_from(AWKWARD) | st.text(
    st.characters(codec="utf-8", min_codepoint=1), min_size=1
)


@given(password=texts, admin_password=texts.map(lambda text: text * 6))
def test_any_text_survives(password, admin_password):
    keys = {"machines": ["192.0.2.1"], "ssh-password": password, "admin-password": admin_password}
    with tempfile.TemporaryDirectory() as folder:
        config = generate(Path(folder), yaml.safe_dump(keys, default_style='"', width=10**6))
        secrets = resolve_secrets(config, None, Progress())
    assert (config.master.login.password, secrets.admin_password) == (password, admin_password)
    assert Secrets.from_json(secrets.to_json()) == secrets
