"""When the certificates end, and how the last end-to-end test and the last backup went."""

import socket
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

import httpx
from cryptography import x509
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from pai_formats.backups import results as backups
from pai_formats.health.objects import Manifest
from pai_platform.kube.service_account import ServiceAccount
from pai_platform.self_test_history import HISTORY_KEY, RESULT_CONFIG_MAP, read_history
from pai_platform.settings import Settings

# Prometheus takes a scrape that lasts too long for a server that is down.
PATIENCE_SECONDS = 1


class HealthCollector(Collector):
    """What Kubernetes does not tell in time is left out."""

    def __init__(self, settings: Settings, account: ServiceAccount | None) -> None:
        self._settings, self._account = settings, account

    def collect(self) -> Iterator[GaugeMetricFamily]:
        ends = GaugeMetricFamily(
            "pai_certificate_end_timestamp_seconds",
            "Its last valid moment.",
            labels=["certificate"],
        )
        if tls := self._settings.tls:
            gateway, *_ = x509.load_pem_x509_certificates(tls.certificate_file.read_bytes())
            ends.add_metric(["gateway"], gateway.not_valid_after_utc.timestamp())
        if self._account:
            with suppress(OSError, httpx.HTTPError):
                # kubeadm makes and renews all its certificates together, so one stands for all.
                served = _served_certificate(self._account)
                ends.add_metric(["kubernetes"], served.not_valid_after_utc.timestamp())
                # With no such service, Kubernetes refuses.
                for read in (self._last_test, self._last_backup):
                    with suppress(httpx.HTTPStatusError):
                        yield from read(self._account)
        yield ends

    def _config_map(self, account: ServiceAccount, name: str) -> Manifest:
        path = f"api/v1/namespaces/{self._settings.namespace}/configmaps/{name}"
        answer = httpx.get(
            f"https://{account.address}/{path}",
            headers=account.headers(),
            verify=account.tls,
            timeout=PATIENCE_SECONDS,
            trust_env=False,
        )
        stored: Manifest = answer.raise_for_status().json()
        return stored

    def _last_backup(self, account: ServiceAccount) -> Iterator[GaugeMetricFamily]:
        stored = self._config_map(account, backups.CONFIG_MAP)
        if not (interval := (data := stored.get("data", {})).get(backups.INTERVAL)):
            return
        began = datetime.fromisoformat(stored["metadata"]["creationTimestamp"]).timestamp()
        name, at = "pai_backup", float(data.get(backups.LAST_SUCCESS, began))
        yield GaugeMetricFamily(f"{name}_timestamp_seconds", "Of the last that succeeded.", at)
        yield GaugeMetricFamily(f"{name}_interval_seconds", "Between backups.", int(interval))
        if ok := data.get("ok"):
            yield GaugeMetricFamily(f"{name}_passed", "Whether the last try did.", ok == "true")

    def _last_test(self, account: ServiceAccount) -> Iterator[GaugeMetricFamily]:
        stored = self._config_map(account, RESULT_CONFIG_MAP)
        runs = read_history(stored.get("data", {}).get(HISTORY_KEY))
        at = runs[0].at if runs else datetime.fromisoformat(stored["metadata"]["creationTimestamp"])
        name, interval = "pai_end_to_end_test", self._settings.self_test_interval_seconds
        yield GaugeMetricFamily(f"{name}_timestamp_seconds", "Of its last result.", at.timestamp())
        yield GaugeMetricFamily(f"{name}_interval_seconds", "Between its runs.", interval)
        if runs:
            yield GaugeMetricFamily(f"{name}_passed", "Whether its last run did.", runs[0].ok)


def _served_certificate(account: ServiceAccount) -> x509.Certificate:
    host, _, port = account.address.rpartition(":")
    with (
        socket.create_connection((host, int(port)), PATIENCE_SECONDS) as plain,
        account.tls.wrap_socket(plain, server_hostname=host) as secured,
    ):
        return x509.load_der_x509_certificate(secured.getpeercert(binary_form=True) or b"")
