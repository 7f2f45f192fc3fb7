"""The monitoring sections of services-configuration.yaml."""

import json

import pytest
import yaml

from pai_management.config import ConfigurationError
from tests.support.services import make_configuration, rendered, secret_files

LOGIN = {"smtp_from": "c@example.org", "smtp_auth_username": "c", "smtp_auth_password": "sesame"}
MAIL = {"smtp_url": "mail.example.org:25", **LOGIN}
LATE_MAIL = {"admin-receiver": "a@example.org", "smtp-host": "mail.example.org", "smtp-port": 25}
RELEASES = {
    "v0.8": {
        "grafana": {"grafana-port": 3001},
        "prometheus": {
            "prometheus-port": 9191,
            "node-exporter-port": 9101,
            "scrape_interval": 30,
            "alerting": {"alert_manager_port": 9193, "alert_receiver": "a@example.org", **MAIL},
        },
    },
    "v0.14": {
        "grafana": {"port": 3001},
        "prometheus": {"port": 9191, "scrape_interval": 30},
        "node-exporter": {"port": 9101},
        "alert-manager": {"port": 9193, "receiver": "a@example.org", **MAIL},
    },
    "v1.8": {
        "grafana": {"port": 3001},
        "prometheus": {"port": 9191, "scrape_interval": 30},
        "node-exporter": {"port": 9101},
        "alert-manager": {"port": 9193, "alert-handler": {"email-configs": LATE_MAIL | LOGIN}},
    },
}


def settings_of(config, name):
    return json.loads(secret_files(rendered(config, name), name)["settings.json"])


@pytest.mark.parametrize("sections", RELEASES.values(), ids=RELEASES)
def test_each_release_of_openpai_is_honoured(tmp_path, sections):
    config = make_configuration(tmp_path, sections)
    assert config.warnings == ()
    ports = {name: section["port"] for name, section in config.services.monitoring.items()}
    assert [*ports.values()] == [9191, 9101, 9193, 3001]
    assert settings_of(config, "prometheus")["global"]["scrape_interval"] == "30s"
    [mail] = settings_of(config, "alert-manager")["receivers"][0]["email_configs"]
    sent = [mail[key] for key in ("to", "smarthost", "auth_password", "require_tls")]
    assert sent == ["a@example.org", "mail.example.org:25", "sesame", True]


def test_what_has_no_effect_here_is_named(tmp_path):
    rules = "groups: [{name: own, rules: [{alert: Low, expr: task_gpu_percent < 30}]}]"
    sections = {
        "prometheus": {"customized-alerts": rules},
        "alert-manager": {"pai-bearer-token": "sesame", "recevier": "a@example.org"},
    }
    config = make_configuration(tmp_path, sections)
    warnings = " ".join(f"{warning.cause} {warning.fix}" for warning in config.warnings)
    assert "`task_gpu_percent`" in warnings and "Did you mean `receiver`?" in warnings
    assert "pai-bearer-token" in warnings and "sesame" not in warnings
    assert secret_files(rendered(config, "prometheus"), "prometheus")["own-alerts.yaml"] == rules


def test_mail_that_will_be_sent_is_not_called_unread(tmp_path):
    handler = {"port": 9095, "email-configs": LATE_MAIL | LOGIN}
    [warning] = make_configuration(tmp_path, {"alert-manager": {"alert-handler": handler}}).warnings
    assert "alert-handler.port" in warning.cause and "email-configs" not in warning.cause


@pytest.mark.parametrize(
    ("section", "keys", "cause"),
    [
        ("alert-manager", {"receiver": "a@example.org"}, "needs `smtp-url` and `smtp-from`"),
        ("alert-manager", {"smtp-auth-password": "sesame"}, "go together"),
        ("alert-manager", {"smtp-url": "mail.example.org"}, "a host and a port"),
        ("alert-manager", {"webhook-url": "chat.example.org/sesame"}, "not a web address"),
        ("alert-manager", {"heartbeat-url": "ping.example.org/sesame"}, "not a web address"),
        ("alert-manager", {"port": 9091}, "prometheus uses it"),
        ("prometheus", {"scrape-interval": "1h"}, "3600 s"),
        ("prometheus", {"retention-time": 30}, "30 s"),
        ("prometheus", {"retention-size": 30}, "not a size"),
        ("prometheus", {"customized-alerts": "groups: ["}, "not YAML"),
        ("prometheus", {"customized-alerts": "alert: Low"}, "no list of `groups`"),
    ],
)
def test_mistakes_are_refused_without_showing_a_secret(tmp_path, section, keys, cause):
    with pytest.raises(ConfigurationError) as refusal:
        make_configuration(tmp_path, {section: keys})
    [problem] = refusal.value.problems
    assert cause in problem.cause and "services-configuration.yaml:" in problem.where
    assert "sesame" not in repr(problem)


def test_secrets_are_only_in_the_secrets_of_those_who_need_them(tmp_path):
    keys = {"receiver": "a@example.org", **MAIL, "webhook-url": "https://example.org/sesame"}
    keys["heartbeat-url"] = "https://example.org/ping/sesame"
    config = make_configuration(tmp_path, {"alert-manager": keys})
    assert "sesame" not in repr(config)
    password = secret_files(rendered(config, "prometheus"), "prometheus")["password"]
    for name in ("prometheus", "node-exporter", "alert-manager", "grafana"):
        manifests = rendered(config, name)
        assert manifests == rendered(config, name), "each start would replace the pod"
        public = yaml.safe_dump([each for each in manifests if each["kind"] != "Secret"])
        assert "sesame" not in public and password not in public
        assert ("sesame" in str(secret_files(manifests, name))) == (name == "alert-manager")
    for name in ("rest-server", "webportal", "end-to-end-test"):
        settings = secret_files(rendered(config, name), f"{name}-settings")["settings.json"]
        assert (password in settings) == (name == "rest-server")


def test_retention_is_by_time_and_by_size(tmp_path):
    keys = {"retention-time": "2w", "retention-size": "2Gi"}
    manifests = str(rendered(make_configuration(tmp_path, {"prometheus": keys}), "prometheus"))
    assert "retention.time=1209600s" in manifests and "retention.size=2048MB" in manifests
