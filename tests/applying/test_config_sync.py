"""Two admins' folders and what they push and pull. tests/faults has them on a real cluster."""

import base64
import json
import os
import zlib
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from pai_management.cli import config_sync as commands
from pai_management.config import load_configuration
from pai_management.config_sync import logins, plan_pull, plan_push, read_copy
from pai_management.config_sync.cluster_copy import unpack
from pai_management.config_sync.files import write_common
from tests.support.config_files import refusals

LIST, SERVICES = "cluster-configuration.yaml", "services-configuration.yaml"
KUBERNETES = "kubernetes-configuration.yaml"
MACHINES = """\
# Our machines.
default-machine-properties:
  username: first
  password: "first's #1: secret"  # Changed in May.
  sshport: 2222
machine-list:
  - {hostname: head, hostip: 192.0.2.1, k8s-role: master, pai-master: "true", password: head-secret}
  - hostname: one
    hostip: 192.0.2.2
    pai-worker: "true"
    ssh-jump-host: {host: gateway.example, ssh-username: first, ssh-password: jump-secret}
"""


def pushed(folder, copy=None, **options):
    push = plan_push(load_configuration(folder), copy, **options)
    write_common(folder, push.digests)
    return unpack(push.packed, "1") if push.changed else copy


def pulled(folder, copy, force=False, **login):
    pull = plan_pull(folder, copy, login, force=force)
    pull.carry_out()
    return pull


def append(file, text):
    file.write_text(file.read_text() + text)


def logins_of(folder):
    return [machine.login for machine in load_configuration(folder).machines]


@pytest.fixture
def first(tmp_path):
    folder = tmp_path / "first"
    folder.mkdir()
    (folder / LIST).write_text(MACHINES)
    (folder / SERVICES).write_text("cluster: {cluster-id: ours}\n")
    (folder / KUBERNETES).write_text("kubernetes: {}\n")
    (folder / "secrets.yaml").write_text("admin-password: long-and-shared\n")
    (folder / "secrets.yaml").chmod(0o600)
    return folder


@pytest.fixture
def copy(first):
    return pushed(first)


@pytest.fixture
def second(tmp_path, copy):
    pulled(tmp_path / "second", copy, username="second", **{"keyfile-path": "/keys/second"})
    return tmp_path / "second"


def test_no_login_key_or_stray_file_is_pushed(first):
    for name in ("kubeconfig", "id_ed25519", "quick-start.yaml", "services/wiki/.env"):
        (first / name).parent.mkdir(parents=True, exist_ok=True)
        (first / name).write_text("a private thing")
    (first / "services/wiki/notes.txt").write_text("shared")
    files = pushed(first).files
    assert set(files) == {LIST, SERVICES, KUBERNETES, "secrets.yaml", "services/wiki/notes.txt"}
    assert "secret" not in files[LIST].text
    assert "first" not in files[LIST].text
    assert "  password: null  # Changed in May.\n  sshport: 2222\n" in files[LIST].text


def test_a_second_admin_gets_the_folder_with_a_login_of_their_own(first, second, copy):
    head, one = logins_of(second)
    assert (head.username, head.password, head.port) == ("second", None, 2222)
    assert str(head.key_file) == "/keys/second"
    assert (one.jump.host, one.jump.password) == ("gateway.example", None)
    assert (second / "secrets.yaml").read_text() == (first / "secrets.yaml").read_text()
    assert {(second / name).stat().st_mode & 0o077 for name in (".", LIST, "secrets.yaml")} == {0}
    assert not plan_push(load_configuration(second), copy).changed
    assert not pulled(second, copy).written


def test_each_admins_logins_survive_the_others_push(first, second, copy):
    before = logins_of(first)
    append(second / LIST, '  - {hostname: two, hostip: 192.0.2.3, pai-worker: "true"}\n')
    copy = pushed(second, copy)
    assert list(pulled(first, copy).written) == [LIST]
    assert logins_of(first)[:2] == before
    assert logins_of(first)[2].password == "first's #1: secret"

    append(first / LIST, "# Looked at.\n")
    pulled(second, pushed(first, copy))
    assert {(each.username, str(each.key_file)) for each in logins_of(second)} == {
        ("second", "/keys/second")
    }


def test_a_push_does_not_overwrite_a_newer_one(first, second, copy):
    append(second / SERVICES, "tls: true\n")
    copy = pushed(second, copy)
    append(first / KUBERNETES, "# Mine.\n")
    (refusal,) = refusals(pushed, first, copy)
    assert f"lacks the changes to {SERVICES} of revision 2" in refusal

    assert pulled(first, copy).unpushed == [KUBERNETES]
    files = pushed(first, copy).files
    assert "tls: true" in files[SERVICES].text
    assert "# Mine." in files[KUBERNETES].text


def test_force_pushes_the_folder_as_it_is(first, second, copy):
    append(second / SERVICES, "tls: true\n")
    copy = pushed(first, pushed(second, copy), force=True)
    assert (copy.revision, "tls" in copy.files[SERVICES].text) == (3, False)


def test_a_file_that_both_have_changed_is_never_lost(first, second, copy):
    append(second / SERVICES, "tls: true\n")
    copy = pushed(second, copy)
    append(first / SERVICES, "# Mine.\n")
    assert "--force" in refusals(pulled, first, copy)[0]
    assert "# Mine." in (first / SERVICES).read_text()

    pulled(first, copy, force=True)
    assert "# Mine." in (first / f"{SERVICES}.mine").read_text()
    assert (first / SERVICES).read_text() == (second / SERVICES).read_text()


def test_a_folder_that_lost_its_record_may_not_push_over_the_cluster(first, copy):
    (first / ".pushed.json").write_text("{")
    append(first / SERVICES, "# Mine.\n")
    assert "lacks the changes" in refusals(pushed, first, copy)[0]


def test_a_removed_file_is_removed_for_the_other_admin(first, second, copy):
    (second / KUBERNETES).unlink()
    assert pulled(first, pushed(second, copy)).removed == [KUBERNETES]
    assert not (first / KUBERNETES).exists()


def test_the_service_mode_leaves_kubernetes_files_for_a_later_push(first, copy):
    append(first / SERVICES, "# New.\n")
    append(first / KUBERNETES, "# New.\n")
    copy = pushed(first, copy, only_services=True)
    assert ["# New." in copy.files[name].text for name in (SERVICES, KUBERNETES)] == [True, False]
    assert plan_push(load_configuration(first), copy).changed == [KUBERNETES]


def test_a_bom_and_crlf_are_no_change(first, copy):
    (first / LIST).write_bytes(b"\xef\xbb\xbf" + MACHINES.replace("\n", "\r\n").encode())
    assert not plan_push(load_configuration(first), copy).changed


def test_what_cannot_be_shared_is_named(first):
    (first / "images").mkdir()
    (first / "images/data.bin").write_bytes(b"\xff\xfe\x00\x80")
    append(first / SERVICES, "tls: {certificate-file: /etc/ssl/ours.pem, key-file: ours.key}\n")
    (first / "ours.key").write_text("the key")
    push = plan_push(load_configuration(first), None)
    assert [each.where.rpartition("/")[2] for each in push.omissions] == ["ours.pem", "data.bin"]
    assert "ours.key" in push.changed


def test_too_large_a_folder_is_refused(first):
    (first / "images").mkdir()
    (first / "images/big.txt").write_text(os.urandom(1_100_000).hex())
    assert "images/big.txt" in refusals(pushed, first)[0]


def test_an_anchored_password_is_refused_and_not_pushed(first):
    (first / LIST).write_text(MACHINES.replace("password: head-secret", "password: &p secret"))
    assert refusals(pushed, first)[0].startswith(f"{LIST}:7: A login with an `&anchor`")


@pytest.mark.parametrize("name", ["../outside", "/etc/outside", ".ssh/config"])
def test_a_copy_that_names_a_file_outside_the_folder_is_refused(first, name):
    stored = json.loads(zlib.decompress(plan_push(load_configuration(first), None).packed))
    stored["files"][name] = {"text": "", "mode": 0o644}
    assert "damaged" in refusals(unpack, zlib.compress(json.dumps(stored).encode()), "1")[0]


@pytest.mark.parametrize("password", ["null", "0123", "no", "a, b}", "ü \"'\\ #", "/plain"])
def test_any_password_comes_back_as_typed(tmp_path, copy, password):
    pulled(tmp_path / "new", copy, password=password)
    assert logins_of(tmp_path / "new")[0].password == password


def test_a_block_scalar_is_blanked_whole():
    text = "password: |-\n  secret\nuser: me\n"
    assert logins.without_logins(text, "config.yaml") == "password: null\nuser: null\n"


def test_a_password_after_a_tab_is_kept_out_too():
    text = "# é\npassword:\tsecret\n"
    assert logins.without_logins(text, "config.yaml") == "# é\npassword:\tnull\n"


def test_an_edited_list_is_pushed_only_to_a_copy_that_the_folder_has(
    first, tmp_path, monkeypatch, capsys
):
    secrets = []
    api = SimpleNamespace(get=lambda *_: secrets[-1] if secrets else None, apply=secrets.append)
    monkeypatch.setattr(commands, "open_cluster", lambda _: nullcontext(SimpleNamespace(api=api)))
    commands.push_if_shared(load_configuration(first))
    assert not secrets

    push = plan_push(load_configuration(first), None)
    write_common(first, push.digests)
    data = {"folder.json.zlib": base64.b64encode(push.packed)}
    secrets.append({"metadata": {"resourceVersion": "1"}, "data": data})
    pulled(tmp_path / "second", read_copy(api))
    for folder, name in ((first, "two"), (tmp_path / "second", "three")):
        append(folder / LIST, f"  - {{hostname: {name}, hostip: 192.0.2.3}}\n")
        commands.push_if_shared(load_configuration(folder))
    listed = read_copy(api).files[LIST].text
    assert "two" in listed and "three" not in listed
    assert "config pull" in capsys.readouterr().err
