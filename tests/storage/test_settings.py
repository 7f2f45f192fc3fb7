import pytest

from pai_formats.health.objects import pod_template
from pai_formats.problems import PaiError
from pai_management.machine_paths import STORAGE_RUN
from pai_management.services import load_catalog
from pai_management.services.manifests import WORKLOADS
from pai_platform.settings import Settings
from tests.support.seaweed import three_machines
from tests.support.services import make_configuration, rendered, secret_files


def pods(config):
    workloads = (m for m in rendered(config, "storage") if m["kind"] in WORKLOADS)
    return {m["metadata"]["name"]: pod_template(m)["spec"] for m in workloads}


def replication(config):
    command = pods(config)["storage-index"]["containers"][0]["command"]
    return next(word for word in command if "Replication" in word).partition("=")[2]


def test_there_are_two_copies_where_there_are_two_workers(tmp_path):
    assert replication(make_configuration(tmp_path)) == "000"
    assert replication(three_machines(tmp_path)) == "001"


def test_rendering_again_changes_nothing_that_would_restart_the_mounts(tmp_path):
    config = three_machines(tmp_path)
    assert rendered(config, "storage") == rendered(config, "storage")
    more_disks = three_machines(tmp_path, "storage: {disks: {two: /mnt/a}, quota: 1Ti}")
    assert pods(more_disks)["storage-mount"] == pods(config)["storage-mount"]
    keys = [
        secret_files(rendered(each, "storage"), "storage-keys") for each in (config, more_disks)
    ]
    assert keys[0] == keys[1]


def test_only_the_listed_disks_are_used_and_erased(tmp_path):
    config = three_machines(tmp_path, "storage: {disks: {TWO: [/mnt/a/, /mnt/b], one: /mnt/a}}")
    found = pods(config)
    assert "storage-disks-three" not in found
    two = found["storage-disks-two"]
    folders = [volume["hostPath"]["path"] for volume in two["volumes"] if "hostPath" in volume]
    assert folders == ["/mnt/a/paictl-storage", "/mnt/b/paictl-storage"]
    assert "-dir=/disks/1,/disks/2" in two["containers"][0]["command"]
    erased = load_catalog()["storage"].data_folders(config, config.machines[1])
    assert erased == ["/datastorage/storage", *folders]


def test_listing_the_data_path_keeps_the_disks_that_were_used_before(tmp_path):
    listed = three_machines(tmp_path, "storage: {disks: {two: /datastorage, three: /datastorage}}")
    assert pods(listed) == pods(three_machines(tmp_path))


@pytest.mark.parametrize(
    ("source", "volume"),
    [
        ("host-path: /lustre/group", {"hostPath": {"path": "/lustre/group", "type": "Directory"}}),
        ("nfs: 'files:/export'", {"nfs": {"server": "files", "path": "/export"}}),
    ],
)
def test_an_existing_file_system_takes_the_engines_place(tmp_path, source, volume):
    found = pods(three_machines(tmp_path, f"storage: {{existing: {{{source}}}}}"))
    assert list(found) == ["storage-mount"]
    assert {"name": "existing", **volume} in found["storage-mount"]["volumes"]


@pytest.mark.parametrize("data_path", ["/datastorage", "/srv/pai"])
def test_every_claim_that_the_platform_names_exists(tmp_path, data_path):
    named = "storages: {Archive: {nfs: 'files:/old', read-only: yes}}"
    config = three_machines(tmp_path, f"{named}\ncluster: {{data-path: {data_path}}}")
    text = secret_files(rendered(config, "rest-server"), "rest-server-settings")["settings.json"]
    storage = Settings.model_validate_json(text).storage
    objects = rendered(config, "cluster-configuration")
    volumes = {m["metadata"]["name"]: m["spec"] for m in objects if m["kind"] == "PersistentVolume"}
    assert volumes[storage.named["Archive"].claim]["nfs"] == {"server": "files", "path": "/old"}
    assert volumes[storage.copies_claim]["hostPath"]["path"] == f"{data_path}/storage"
    assert volumes["pai-shared-files"]["hostPath"]["path"] == f"{storage.mount}/pai"
    assert str(storage.mount.parent) == STORAGE_RUN


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("storage: {disks: {tree: /mnt/a}}", "No machine is called `tree`"),
        ("storage: {disks: {two: /usr}}", "belongs to the system"),
        ("storage: {disks: {two: ['/a,b']}}", "comma"),
        ("storage: {disks: {two: /a}, existing: {host-path: /b}}", "no use beside `existing`"),
        ("storage: {existing: {host-path: /datastorage}}", "Deleting the service erases"),
        ("storage: {quota: 100}", "not a size"),
        ("storages: {a: {read-only: true}}", "needs one place"),
        ("storages: {a: {nfs: /export}}", "not an NFS export"),
        ("storages: {a: {host-path: /run/paictl-storage}}", "belongs to the system"),
        ("storages: {a: {host-path: /datastorage/storage}}", "everyone's files"),
        ("{storages: {a: {host-path: /mnt}}, storage: {disks: {two: /mnt/a}}}", "everyone's files"),
        (
            "{storages: {a: {nfs: 'n:/x/y'}}, storage: {existing: {nfs: 'n:/x'}}}",
            "everyone's files",
        ),
        ("webportal: {server-port: 4336}", "the storage service uses it"),
    ],
)
def test_a_mistake_is_refused_at_its_line(tmp_path, text, cause):
    with pytest.raises(PaiError, match=rf"services-configuration\.yaml:2: .*{cause}"):
        three_machines(tmp_path, f"# Ours\n{text}\n")
