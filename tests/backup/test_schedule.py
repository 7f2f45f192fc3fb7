"""The section `backup` as the service gets it, on a real sshd and a real S3."""

import json
import lzma
import random
from base64 import b64decode
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from obstore.store import S3Store

from pai_formats.backups.encryption import new_key, read_secret_keys
from pai_formats.backups.reading import Archive
from pai_formats.backups.streams import tar
from pai_formats.problems import PaiError, Problem
from pai_management.services import Selection, in_use, load_catalog, preview_services
from pai_platform.backups.keeper import Keeper
from pai_platform.backups.places import place_of
from pai_platform.backups.settings import Schedule
from pai_platform.backups.taking import surplus, take_backup
from tests.support.admin import eventually
from tests.support.archives import CONTROL_PLANE, members_of
from tests.support.seaweed import running_engine
from tests.support.services import add_service, make_configuration, rendered, secret_files
from tests.support.sshd import PASSWORD, User, free_port, make_key, running_sshd

DAY = datetime(2030, 1, 1, tzinfo=UTC)
S3 = {
    "endpoint": "https://s3.example.org",
    "bucket": "b",
    "access-key": "a",
    "secret-key": "s3cr3t",
}
# Over one part of an upload to S3.
LARGE = {"rest-server/weights": random.Random(1).randbytes(33 * 2**20)}


class Service:
    """With a stand-in for the master: its parts come from a file."""

    def __init__(self, folder, section, files=(), ending="true"):
        self.folder, parts = folder, folder / "parts.partial"
        parts.write_bytes(b"".join(tar(members_of(CONTROL_PLANE | dict(files)))))
        manifests = rendered(make_configuration(folder, {"backup": section}), "backup")
        [stored] = [each["data"] for each in manifests if each["kind"] == "Secret"]
        self.configuration = lzma.decompress(b64decode(stored["configuration.tar.xz"]))
        settings = json.loads(b64decode(stored["schedule.json"]))
        command = ["sh", "-c", f'cat "$0"; {ending}', str(parts)]
        self.schedule = Schedule.model_validate(settings | {"command": command})
        self.place = place_of(self.schedule)

    def take(self, day=0):
        return take_backup(self.schedule, self.configuration, self.place, DAY + timedelta(day))


def files_in(path, keys=()):
    return {member.info.name: b"".join(member.content) for member in Archive(path, keys).members()}


@pytest.fixture(scope="module")
def sshd():
    sftp = "Subsystem sftp internal-sftp"
    with running_sshd(User("keeper", sudo=None), settings=sftp) as server:
        yield server


@pytest.fixture
def ssh(sshd, request):
    return {
        "host": "127.0.0.1",
        "port": sshd.port,
        "username": "keeper",
        "key-file": str(sshd.key_file),
        "host-key": (sshd.folder / "host_key_ecdsa.pub").read_text(),
        "folder": f"~/kept é/{request.function.__name__}",
    }


@pytest.fixture
def there(sshd, ssh):
    return Path(f"/proc/{sshd.pid}/root/home/keeper") / ssh["folder"].removeprefix("~/")


def test_backups_reach_another_machine_and_only_the_newest_stay(tmp_path, ssh, there):
    secret, public_key = new_key()
    service = Service(tmp_path, {"ssh": ssh, "keep": 2, "encrypt-to": public_key})
    service.take()
    strangers = {"notes.txt", "other-20200101T000000Z.tar.zst", "pai-2-20200101T000000Z.tar.zst"}
    for name in strangers:
        (there / name).touch()

    said = [service.take(day) for day in (1, 2)]

    kept = [f"pai-2030010{day}T000000Z.tar.zst.age" for day in (2, 3)]
    assert {file.name for file in there.iterdir()} == {*kept, *strangers}
    assert kept[1] in said[1] and (there / kept[1]).stat().st_mode & 0o777 == 0o600
    (tmp_path / "key").write_text(secret)
    found = files_in(there / kept[1], read_secret_keys(tmp_path / "key"))
    assert found.items() >= CONTROL_PLANE.items()
    name = "services-configuration.yaml"
    assert found[f"configuration/{name}"] == (tmp_path / name).read_bytes()


def test_a_failed_backup_leaves_nothing_and_deletes_nothing(tmp_path, ssh, there):
    section = {"ssh": ssh | {"key-file": None, "password": PASSWORD}, "keep": 1}
    Service(tmp_path, section).take()
    before = list(there.iterdir())

    with pytest.raises(PaiError, match="etcd gave no snapshot"):
        Service(tmp_path, section, LARGE, "echo etcd gave no snapshot. >&2; exit 1").take(1)

    assert list(there.iterdir()) == before


def test_each_fault_of_the_other_machine_is_named(tmp_path, ssh):
    stranger = make_key(tmp_path / "stranger", "ecdsa")
    faults = {
        "host key is not": {"host-key": (tmp_path / "stranger.pub").read_text()},
        "refuses the login": {"key-file": str(stranger)},
        "cannot be read": {"key-file": str(make_key(tmp_path / "locked", passphrase="a phrase"))},
        "SFTP failed: Permission denied": {"folder": "/root/backups"},
        "cannot be reached": {"port": free_port()},
    }
    for cause, change in faults.items():
        with pytest.raises(PaiError, match=cause):
            Service(tmp_path, {"ssh": ssh | change}).take()


def test_backups_reach_s3(tmp_path, tmp_path_factory):
    with running_engine(tmp_path_factory.mktemp("engine")) as engine:
        identities = secret_files(rendered(engine.config, "storage"), "storage-index")["s3.json"]
        [login] = json.loads(identities)["identities"][0]["credentials"]
        s3 = {"endpoint": f"http://{engine.master}:4336/", "bucket": "artifacts", "prefix": "a/b/"}
        s3 |= {"access-key": login["accessKey"], "secret-key": login["secretKey"]}
        service = Service(tmp_path, {"s3": s3, "keep": 1}, LARGE)

        def takes_one():
            return Keeper(service.schedule, "", lambda _: service.take()).run(float)["ok"] == "true"

        eventually(takes_one)
        service.take(1)
        with pytest.raises(PaiError, match="could not be read"):
            Service(tmp_path, {"s3": s3, "keep": 1}, LARGE, "exit 1").take(2)
        with pytest.raises(PaiError, match="The bucket answers") as refused:
            Service(tmp_path, {"s3": s3 | {"secret-key": "mistyped"}}).take(3)

        assert "mistyped" not in str(refused.value)
        [name] = service.place.names()
        assert name == "pai-20300102T000000Z.tar.zst"
        bucket = S3Store(
            "artifacts",
            endpoint=s3["endpoint"].rstrip("/"),
            access_key_id=login["accessKey"],
            secret_access_key=login["secretKey"],
            client_options={"allow_http": True},
        )
        (tmp_path / name).write_bytes(bucket.get(f"a/b/{name}").bytes())
    assert files_in(tmp_path / name).items() >= LARGE.items()


def test_the_new_backup_stays_when_others_are_dated_later():
    new, later = "pai-20300101T000000Z.tar.zst", "pai-20990101T000000Z.tar.zst"
    assert surplus([new, later], new, keep=1) == [later]


def at(hours):
    return (DAY + timedelta(hours=hours)).timestamp()


def test_one_is_due_at_first_at_each_turn_and_for_a_new_place(tmp_path):
    schedule = Service(tmp_path, {"s3": S3, "every": "12h", "at": "3:30"}).schedule
    keeper = Keeper(schedule, "here", lambda _: "Wrote it.")
    assert keeper.is_due({}, at(5))

    stored = keeper.run(lambda: at(5))

    due = [keeper.is_due(stored, at(hours)) for hours in (5, 15.4, 15.5, 100)]
    assert due == [False, False, True, True]
    assert not Keeper(schedule, "here", str).is_due(stored, at(6))
    assert Keeper(schedule, "elsewhere", str).is_due(stored, at(6))


def test_failures_are_tried_again_ever_later_and_at_least_hourly(tmp_path):
    def fail(_):
        raise PaiError(Problem("It is full.", "Make room.", "there"))

    keeper, tries, stored = Keeper(Service(tmp_path, {"s3": S3}).schedule, "there", fail), [], {}
    for minute in range(200):
        if keeper.is_due(stored, now := at(0) + 60 * minute):
            stored = keeper.run(now.__float__)
            tries.append(minute)

    assert tries == [0, 1, 3, 7, 15, 31, 63, 123, 183]
    assert stored["ok"] == "false" and stored["result"].endswith("there: It is full. Make room.")


@pytest.mark.parametrize("sections", [{}, {"backup": None}, {"backup": {"enabled": False}}])
def test_without_the_section_nothing_is_scheduled(tmp_path, sections):
    config = make_configuration(tmp_path, sections)

    assert "backup" not in in_use(load_catalog(), config, Selection())
    [only] = rendered(config, "backup")
    assert "Nothing is scheduled" in only["data"]["result"]


def test_the_section_starts_the_service_and_its_secret_is_never_shown(tmp_path):
    config = make_configuration(tmp_path, {"backup": {"s3": S3}})

    catalog = in_use(load_catalog(), config, Selection())

    assert "backup" in catalog
    assert S3["secret-key"] not in preview_services(catalog.values(), config) + repr(config)
    assert rendered(config, "backup") == rendered(config, "backup")


def test_an_admins_own_service_keeps_the_name(tmp_path):
    add_service(tmp_path, "backup")
    config = make_configuration(tmp_path, {"backup": {"target": "tape"}})

    assert (config.services.sections["backup"], config.services.backup) == (
        {"target": "tape"},
        None,
    )


@pytest.mark.parametrize(
    ("section", "cause"),
    [
        ({"every": "1d"}, "go to one place"),
        ({"s3": S3, "keep": 0}, "keep"),
        ({"s3": S3, "every": 24}, "only 24 s"),
        ({"s3": S3, "at": "3pm"}, "not a time of day"),
        ({"s3": S3, "encrypt-to": "age1mistyped"}, "no public key"),
        ({"s3": S3, "encrypt-to": ""}, "empty"),
        ({"s3": S3, "encrypt-to": [new_key()[0].split()[-1]]}, "is a secret key"),
        ({"ssh": {"host": "h", "username": "u", "folder": "f", "host-key": "SHA256:x"}}, "of SSH"),
    ],
    ids=range(8),
)
def test_a_mistake_in_the_section_is_named(tmp_path, section, cause):
    with pytest.raises(PaiError, match=cause) as refused:
        make_configuration(tmp_path, {"backup": section})

    assert "services-configuration.yaml:" in str(refused.value)
    assert "AGE-SECRET-KEY" not in str(refused.value)
