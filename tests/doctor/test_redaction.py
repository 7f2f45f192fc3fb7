import base64
import json
import shlex
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote, quote_plus

import pytest
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from pai_management.config import (
    Configuration,
    KubernetesSettings,
    Login,
    Proxy,
    Secrets,
    ServiceSettings,
    TypedSecrets,
)
from pai_management.config.model import ArtifactSettings
from pai_management.doctor.support.known_secrets import known_secrets
from pai_management.doctor.support.redaction import Redactor
from tests.support.imagined_machines import machine

AWKWARD = "marrow 'n\" <tulip>/é&\\quince"
WORDS = ("marrow", "tulip", "quince")


@pytest.mark.parametrize(
    "spell",
    [
        str,
        repr,
        quote,
        quote_plus,
        shlex.quote,
        json.dumps,
        lambda secret: json.dumps(json.dumps(secret)),
        lambda secret: (
            json.dumps(secret)
            .replace("<", "\\u003c")
            .replace(">", "\\u003e")
            .replace("&", "\\u0026")
        ),
    ],
)
def test_a_known_secret_goes_however_it_is_quoted(spell):
    cleaned = Redactor([AWKWARD]).text(f"before {spell(AWKWARD)} after")
    assert not any(word in cleaned for word in WORDS)
    assert cleaned.startswith("before ")
    assert cleaned.endswith(" after")


@pytest.mark.parametrize("user", ["", "a", "ab", "abc"])
def test_a_known_secret_goes_from_base64_at_any_offset(user):
    encoded = base64.b64encode(f"{user}:rhubarb-jam".encode()).decode()
    left = Redactor(["rhubarb-jam"]).text(encoded).replace("[removed]", "")
    assert len(left) <= len(encoded) - 13


@pytest.mark.parametrize(
    "line",
    [
        "password=marrow next",
        "DB_PASSWORD: marrow",
        "smtp-auth-password: 'tulip '' marrow'",
        '{"token_secret": "tulip \\" marrow", "port": 1}',
        '{"log": "{\\"secretKey\\":\\"marrow\\"}"}',
        "GET /lab?token=marrow&x=1",
        "GET /login?next=%2Flab%3Ftoken%3Dmarrow",
        "Authorization: Bearer marrow",
        "Cookie: session=marrow",
        "postgresql://pai:tulip@marrow@10.0.0.1:5432/pai",
        "tool --api-key marrow --verbose",
        "eyJhbGciOiJIUzI1NiJ9.eyJmarrowIjoxfQ.marrow",
        "kubeadm join abc123.marrow0123456789",
        "$2b$04$marrowmarrowmarrowmarrow",
        "$argon2id$v=19$m=65536,t=3,p=4$tulip$marrow",
        "AGE-SECRET-KEY-1marrow",
        "-----BEGIN RSA PRIVATE KEY-----\nmarrow\ntulip",
    ],
)
def test_an_unknown_secret_goes_by_its_look(line):
    assert not any(word in Redactor([]).text(line) for word in WORDS)


def test_a_key_goes_even_if_the_log_has_lost_its_first_line():
    key = ec.derive_private_key(7**80, ec.SECP256R1()).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    body = key.decode().splitlines()[1:-1]
    cleaned = Redactor([]).text("".join(f"12:00 stderr F {line}\n" for line in body))
    assert cleaned == "12:00 stderr F [removed]\n" * len(body)


def test_a_password_that_is_a_common_word_hides_no_other():
    assert "marrow" not in Redactor(["password"]).text("password=marrow")


def test_a_short_password_goes_only_where_it_stands_alone():
    assert Redactor(["lab"]).text("label lab-1 (lab)") == "label lab-1 ([removed])"


def test_long_hexadecimal_gets_an_alias_that_differs_from_bundle_to_bundle():
    one, other, redactor = "a1" * 32, "b2" * 32, Redactor([])
    first, second, again = redactor.text(f"{one} {other} {one}").split()
    assert first == again != second
    assert one[:12] not in first
    assert Redactor([]).text(one) != first


def test_ordinary_lines_stay_whole():
    text = (
        'pod_workers.go:1324] "Error syncing pod" pod="pai/rest-server-6d4b75cb6d-x7k2p"\n'
        "/var/lib/kubelet/pods/0b9c6a52-7d0e-4c6f-9a53-1f2e3d4c5b6a/volumes/kubernetes.io~secret/x\n"
        "KubeletInUserNamespace org/apache/hadoop/hdfs/server/namenode/FSNamesystemLock\n"
        f"paictl.local/pause@sha256:{'3f' * 32} https://10.0.0.1:6443/api?limit=500\n"
    )
    assert Redactor(["marrow"]).text(text) == text


def test_data_keeps_its_shape():
    data = yaml.safe_load("""
        machine: {password: 123456, sshport: 22, note: the marrow one}
        env: [{name: API_TOKEN, value: tulip}, {name: PORT, value: "80"}]
        secret: {secretName: pylon}
        automountServiceAccountToken: false
    """)
    assert Redactor(["marrow"]).data(data) == {
        "machine": {"password": "[removed]", "sshport": 22, "note": "the [removed] one"},
        "env": [{"name": "API_TOKEN", "value": "[removed]"}, {"name": "PORT", "value": "80"}],
        "secret": {"secretName": "pylon"},
        "automountServiceAccountToken": False,
    }


def test_every_secret_of_the_configuration_is_known(tmp_path: Path):
    (tmp_path / "secrets.yaml").write_text("version: 1\ndatabase-password: in-the-file\n")
    login = Login("203.0.113.1", password="of-ssh", jump=Login("203.0.113.9", password="of-jump"))
    bucket = {"endpoint": "https://s3.example", "name": "artifacts", "secret_key": "of-s3"}
    config = Configuration(
        tmp_path,
        (replace(machine(1), login=login),),
        KubernetesSettings(proxy=Proxy(http="http://ada:of%20proxy@proxy.example:3128")),
        ServiceSettings(
            typed_secrets=TypedSecrets(smtp_password="of-mail"),
            artifacts=ArtifactSettings("s3", bucket),
        ),
    )
    assert known_secrets(config, Secrets("one", "two", "three")) == {
        *("in-the-file", "of-ssh", "of-jump", "of-s3", "of proxy", "of-mail"),
        *("one", "two", "three"),
    }


def test_an_unknown_key_goes_from_a_url():
    key = "q7ZtB2xk/Lw9NcV0mHs4+Ue8RdY1pGa5/Jf3TnK6oXi"
    assert Redactor([]).text(f"GET ?x={quote(key, safe='')} 200") == "GET ?x=[removed] 200"
