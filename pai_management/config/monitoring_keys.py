"""The sections `prometheus`, `node-exporter`, `alert-manager` and `grafana`."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from pai_formats.documents import Node, Text, parse_yaml
from pai_formats.problems import PaiError
from pai_management.config.addresses import Url
from pai_management.config.draft import Draft, obsolete, unsupported
from pai_management.config.findings import Findings
from pai_management.config.values import (
    Duration,
    Keys,
    OneOrMore,
    Port,
    Secret,
    Size,
    Switch,
    Word,
    matching,
)

MONITORING_SERVICES = ("prometheus", "node-exporter", "alert-manager", "grafana")

_MAIL = "alert-manager.alert-handler.email-configs"
_SMTP_KEYS = ("smtp-url", "smtp-from", "smtp-auth-username", "smtp-auth-password")
_SPELLINGS = {
    "grafana.grafana-port": "grafana.port",
    "prometheus.prometheus-port": "prometheus.port",
    "prometheus.node-exporter-port": "node-exporter.port",
    "prometheus.alerting.alert-manager-port": "alert-manager.port",
    "prometheus.alerting.alert-receiver": "alert-manager.receiver",
    f"{_MAIL}.admin-receiver": "alert-manager.receiver",
    **{
        f"{old}.{key}": f"alert-manager.{key}"
        for old in ("prometheus.alerting", _MAIL)
        for key in _SMTP_KEYS
    },
}
_RETIRED = {
    "job-exporter watchdog": obsolete(
        "kubelet, the device plugin and the REST server give these metrics."
    ),
    "prometheus.alerting": unsupported("Alerts are sent as `alert-manager` says."),
    "alert-manager.alert-handler alert-manager.pai-bearer-token alert-manager.customized-*"
    " alert-manager.cluster-utilization": unsupported(
        "Every alert goes to `receiver` and `webhook-url`, and does nothing else."
    ),
}
_OPENPAI_METRIC = re.compile(r"\b(task_(cpu|gpu|mem|net|block)|nvidiasmi)_\w+")


def _between(least: int, most: int, wording: str) -> AfterValidator:
    def check(seconds: int) -> int:
        if not least <= seconds <= most:
            raise ValueError(f"this is {seconds} s.", f"Give {wording}.")
        return seconds

    return AfterValidator(check)


def _rule_file(text: str) -> str:
    fix = "Give the text of a Prometheus rule file, which begins with `groups:`."
    try:
        rules = parse_yaml(text, "its line").data
    except PaiError as error:
        raise ValueError(f"this is not YAML. {error.problems[0].cause}", fix) from None
    if not isinstance(rules, dict) or not isinstance(rules.get("groups"), list):
        raise ValueError("this has no list of `groups`.", fix)
    return text


Mailbox = Annotated[
    Word, matching(r"[\w.+'=-]+@[\w.-]+", "a mail address", "Write it like `admin@example.org`.")
]
MailServer = Annotated[
    Word, matching(r"[\w.-]+:\d{1,5}", "a host and a port", "Write it like `smtp.example.org:587`.")
]
LongTime = Annotated[Duration, _between(3600, 10 * 31_557_600, "an hour to 10 years, like `30d`")]


class _MonitoringKeys(Keys):
    # OpenPAI's releases had many more.
    only_warns_of_unknown_keys = True


class PrometheusKeys(_MonitoringKeys):
    port: Port = 9091
    scrape_interval: Annotated[Duration, _between(5, 120, "5 to 120 seconds")] = 15
    retention_time: LongTime = Field("30d", validate_default=True)
    retention_size: Size = Field("10Gi", validate_default=True)
    customized_alerts: Annotated[Text, AfterValidator(_rule_file)] = Field(
        "groups: []", description="The text of a rule file of your own."
    )


class NodeExporterKeys(_MonitoringKeys):
    port: Port = 9100


class AlertManagerKeys(_MonitoringKeys):
    port: Port = Field(9093, description="On the master's loopback.")
    receiver: Annotated[tuple[Mailbox, ...], OneOrMore] = ()
    smtp_url: MailServer | None = None
    smtp_from: Mailbox | None = None
    smtp_auth_username: Word | None = None
    smtp_auth_password: Secret | None = Field(None, repr=False)
    smtp_require_tls: Switch = True
    webhook_url: Url | None = Field(None, repr=False)
    heartbeat_url: Url | None = Field(
        None, repr=False, description="Called every minute, for as long as the master lives."
    )
    repeat_interval: Annotated[Duration, _between(60, 432_000, "a minute to 5 days")] = Field(
        "12h", validate_default=True, description="How often a lasting alert is sent again."
    )

    @model_validator(mode="after")
    def _can_send_its_mail(self) -> Self:
        mail = {"receiver": self.receiver, "smtp-url": self.smtp_url, "smtp-from": self.smtp_from}
        if any(mail.values()) and (lacking := [key for key in mail if not mail[key]]):
            raise ValueError(f"mail needs `{'` and `'.join(lacking)}` too.", "Add that.")
        if bool(self.smtp_auth_username) != bool(self.smtp_auth_password):
            cause = "`smtp-auth-username` and `smtp-auth-password` go together."
            raise ValueError(cause, "Give both, or neither.")
        return self

    def section(self) -> dict[str, object]:
        secrets = {"smtp_auth_password", "webhook_url", "heartbeat_url"}
        return self.model_dump(by_alias=True, exclude=secrets)


class GrafanaKeys(_MonitoringKeys):
    enabled: Switch = False
    port: Port = 3000


def modernise_monitoring(draft: Draft, findings: Findings) -> None:
    ports = [node.value for _, node in draft.take(f"{_MAIL}.smtp-port")]
    for _, host in draft.take(f"{_MAIL}.smtp-host"):
        server = f"{host.value}:{next(iter(ports), 587)}"
        draft.put("alert-manager.smtp-url", Node(host.line, server))
    draft.move(_SPELLINGS)
    draft.retire(_RETIRED)
    rules = draft.find("prometheus.customized-alerts")
    if rules and (metric := _OPENPAI_METRIC.search(str(rules.value))):
        cause = f"OpenPAI's metric `{metric[0]}` does not exist here, so this alert cannot fire."
        findings.warn(draft.where(rules), cause, "Use one that docs/monitoring.md lists.")
