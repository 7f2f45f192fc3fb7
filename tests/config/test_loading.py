import pytest

from pai_management.config import Gpus, load_configuration
from tests.support.config_files import MACHINE_LIST, described, load, refusals


def test_hardware(tmp_path):
    small, large, _ = (machine.hardware for machine in load(tmp_path).machines)
    assert (small.cores, small.memory_mib, small.gpus) == (4, 16 * 1024, None)
    assert (large.memory_mib, large.gpus) == (64 * 1024, Gpus("Tesla-K80", 4))


def test_both_spellings_of_login_keys_and_a_stray_one(tmp_path):
    (tmp_path / "key").touch()
    config = load(
        tmp_path,
        """\
        default-machine-properties: {username: admin, sshport: 2200}
        machine-list:
          - {hostname: a, hostip: 192.0.2.1, sshport: 23, keyfile-path: key, pai-master: true}
          - {hostname: b, hostip: 192.0.2.2, ssh-port: "24", ssh-keyfile-path: key}
          - {hostname: c, hostip: 192.0.2.3, port: 25, pai-worker: yes}
        """,
    )
    logins = [(machine.login.port, machine.login.key_file) for machine in config.machines]
    assert logins == [(23, tmp_path / "key"), (24, tmp_path / "key"), (2200, None)]
    (warning,) = described(config.warnings)
    assert ":5: `port` is not a known key, so it is not read. Did you mean `sshport`?" in warning


def test_openpais_dummy_hardware_caps_nothing(tmp_path):
    text = """\
        machine-sku:
          GENERIC: {mem: 1, gpu: {type: generic, count: 1}, cpu: {vcore: 1}, os: ubuntu16.04}
        machine-list:
          - {hostname: a, hostip: 192.0.2.1, machine-type: GENERIC}
        """
    config = load(tmp_path, text)
    hardware = config.master.hardware
    assert (hardware.cores, hardware.memory_mib, hardware.gpus) == (None, None, None)
    assert "GENERIC" in config.warnings[0].cause


def test_the_platform_may_run_off_the_control_plane(tmp_path):
    text = MACHINE_LIST.replace(', pai-master: "true"', "").replace(
        "two,", "two, pai-master: true,"
    )
    config = load(tmp_path, text)
    assert (config.master.node_name, config.platform_master.node_name) == ("head", "two")


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("hostname: two", "hostname: ONE", ":7: This machine is called `one`"),
        ("192.0.2.3", "192.0.2.2", ":7: This machine has the address 192.0.2.2"),
        ("192.0.2.3", "0.0.0.0", ":7: `machine-list[2].hostip`: no machine can"),
        ("192.0.2.3", "10.254.0.9", "holds 10.254.0.9"),
        ("type: large", "type: lrage", "Did you mean `large`?"),
        ("large, k8s-role: worker", "large, k8s-role: boss", "'master', 'worker' or 'proxy'"),
        ('k8s-role: master, pai-master: "true"', "k8s-role: worker", "No machine is the master"),
        ("two,", "two, pai-master: true,", "Several machines have `pai-master`"),
        ("two,", "two, nodename: a_b,", "Write `a-b`"),
        ("  small:", "  my small:", ":2: "),
        ("vcore: 4", "vcore: 0", ":2: `machine-sku.small.cpu.vcore`"),
        ("mem: 16,", "mem: 16000000000,", "Check its unit"),
    ],
)
def test_bad_machine_lists(tmp_path, old, new, expected):
    (refusal,) = refusals(load, tmp_path, MACHINE_LIST.replace(old, new))
    assert expected in refusal


def test_the_problems_of_all_files_come_at_once(tmp_path):
    texts = {"kubernetes": "kubernetes:\n\tx: 1", "services": "\npilon: {}"}
    found = refusals(load, tmp_path, "machine-list: []", **texts)
    assert [each.split(": ")[0] for each in found] == [
        "cluster-configuration.yaml:1",
        "kubernetes-configuration.yaml:2",
        "services-configuration.yaml:2",
    ]


def test_a_folder_that_is_not_one(tmp_path):
    assert "no list of machines" in refusals(load_configuration, tmp_path)[0]
    assert "no such folder" in refusals(load_configuration, tmp_path / "none")[0]
    (tmp_path / "file").touch()
    assert "is a file" in refusals(load_configuration, tmp_path / "file")[0]


def test_of_two_machine_lists_one_is_named_as_unread(tmp_path):
    (tmp_path / "Layout.yml").write_text("not: read")
    assert described(load(tmp_path).warnings)[0].startswith("Layout.yml: Not read")


@pytest.mark.parametrize(
    ("registry", "mirror"),
    [("gcr.io/google_containers", None), ("r.example.com/k", "r.example.com/k")],
)
def test_a_registry_of_the_admins_own_is_a_mirror(tmp_path, registry, mirror):
    text = f"kubernetes: {{docker-registry: {registry}, bundle-source: upstream}}"
    config = load(tmp_path, kubernetes=text)
    assert config.kubernetes.bundle.registry_mirror == mirror
    assert len(config.warnings) == (mirror is None)


def test_a_mirror_that_would_not_be_used_is_named(tmp_path):
    config = load(tmp_path, kubernetes="kubernetes: {download-mirror: 'https://example.com'}")
    assert "`download-mirror` has no effect" in config.warnings[0].cause


@pytest.mark.parametrize(
    "workers",
    [
        "b,192.0.2.2\nc,192.0.2.3",
        "\ufeffsep=;\r\nOur GPU machines 2026;\r\nHost name;IP\r\n"
        "B ; 192.0.2.2;\r\n;;\r\nc;192.0.2.3\r\n",
        '# spare: d\n"b"\t"192.0.2.2"\n192.0.2.3 c # new\n',
    ],
)
def test_the_installers_tables(tmp_path, workers):
    (tmp_path / "config.yml").write_text("user: admin\npassword: 0123\nqos-switch: 'false'")
    (tmp_path / "master.csv").write_text("a,192.0.2.1")
    (tmp_path / "worker.csv").write_text(workers)
    config = load_configuration(tmp_path)
    assert [(m.node_name, m.address, m.takes_jobs, m.login.password) for m in config.machines] == [
        ("a", "192.0.2.1", False, "0123"),
        ("b", "192.0.2.2", True, "0123"),
        ("c", "192.0.2.3", True, "0123"),
    ]
    assert not config.kubernetes.reserve_system_resources
    assert len(config.warnings) == workers.count("Our GPU machines")


@pytest.mark.parametrize("row", ["gpu1", "b,192.0.2", "b,192.0.2.2,extra", "b,192.0.2.1"])
def test_a_bad_row_is_not_taken_for_a_heading(tmp_path, row):
    (tmp_path / "master.csv").write_text("a,192.0.2.1")
    (tmp_path / "worker.csv").write_text(f"{row}\nc,192.0.2.3")
    assert refusals(load_configuration, tmp_path)[0].startswith("worker.csv:1: ")
