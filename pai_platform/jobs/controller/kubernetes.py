"""The few calls that the controller makes to Kubernetes."""

import json
import ssl
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from threading import Lock

import websocket

from pai_formats.problems import PaiError, Problem
from pai_platform.jobs.manifests import CONTAINER, Manifest
from pai_platform.kube.api import KubernetesApi, KubernetesError
from pai_platform.kube.service_account import ServiceAccount

WARNINGS_LAST_SECONDS = 3

_STDIN, _STDOUT, _STDERR, _STATUS = b"\0", b"\1", b"\2", b"\3"
_LONGEST_OUTPUT = 2**20


class Kubernetes(KubernetesApi):
    def __init__(
        self, url: str, tls: ssl.SSLContext, namespace: str, headers: Callable[[], dict[str, str]]
    ) -> None:
        super().__init__(url, tls, headers)
        self._jobs = f"namespaces/{namespace}"
        self._warnings: dict[str, str] | KubernetesError = {}
        self._warnings_lock, self._warnings_expire = Lock(), 0.0

    @classmethod
    def from_service_account(cls, namespace: str) -> "Kubernetes":
        if (account := ServiceAccount.find()) is None:
            cause = "The scheduler has no Kubernetes service account."
            raise PaiError(Problem(cause, "Start it with `paictl service start -n rest-server`."))
        return cls(f"https://{account.address}", account.tls, namespace, account.headers)

    def create(self, manifest: Manifest) -> None:
        """Safe to repeat: names are never reused, so what exists already is this object."""
        path = f"{self._jobs}/{manifest['kind'].lower()}s"
        try:
            with self.request("POST", path, body=manifest, accept="application/json") as response:
                response.read()  # Else the connection could not be used again.
        except KubernetesError as error:
            if error.status != 409:
                raise

    def delete_pod(self, name: str) -> None:
        """With its grace period. Forcing would free its GPUs while they are still in use."""
        with _unless_gone():
            self.call("DELETE", f"{self._jobs}/pods/{name}")

    def end_at_once(self, namespace: str, pod: str) -> None:
        """With the shortest grace period that still leaves the pod until kubelet has ended it."""
        with _unless_gone():
            self.call("DELETE", f"namespaces/{namespace}/pods/{pod}", {"gracePeriodSeconds": 1})

    def label_pod(self, name: str, label: str) -> None:
        change = {"metadata": {"labels": {label: "true"}}}
        with _unless_gone():
            self.call("PATCH", f"{self._jobs}/pods/{name}", body=change)

    def delete_secrets(self, labels: Mapping[str, str]) -> None:
        selector = ",".join(f"{name}={value}" for name, value in labels.items())
        self.call("DELETE", f"{self._jobs}/secrets", {"labelSelector": selector})

    def secret_labels(self, having: str) -> list[dict[str, str]]:
        only_metadata = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
        query = {"labelSelector": having}
        found = self.call("GET", f"{self._jobs}/secrets", query, accept=only_metadata)
        return [secret["metadata"]["labels"] for secret in found["items"] or ()]

    def last_warning(self, pod: str) -> str:
        """Kubernetes reads all events to find one pod's, so one answer serves all for a while."""
        with self._warnings_lock:
            if time.monotonic() >= self._warnings_expire:
                try:
                    self._warnings = self._last_warnings()
                except KubernetesError as error:
                    self._warnings = error  # Else each who waits here would try in turn.
                self._warnings_expire = time.monotonic() + WARNINGS_LAST_SECONDS
            if isinstance(self._warnings, KubernetesError):
                raise KubernetesError(str(self._warnings), self._warnings.status)
            return self._warnings.get(pod, "")

    def _last_warnings(self) -> dict[str, str]:
        events = self.call("GET", f"{self._jobs}/events", {"fieldSelector": "type=Warning"})[
            "items"
        ]
        events.sort(key=lambda event: event.get("lastTimestamp") or "")
        return {event["involvedObject"].get("name"): event.get("message", "") for event in events}

    def last_event(self, pod: str) -> str:
        """Its reason, such as `Pulling`. Times are too coarse to tell the last."""
        query = {"fieldSelector": f"involvedObject.name={pod},source=kubelet"}
        events = self.call("GET", f"{self._jobs}/events", query)["items"]
        latest: Manifest = max(
            events, key=lambda event: int(event["metadata"]["resourceVersion"]), default={}
        )
        return str(latest.get("reason", ""))

    def pod_log(self, pod: str, **options: str | int) -> Iterator[bytes]:
        path = f"{self._jobs}/pods/{pod}/log"
        with self.request("GET", path, {"container": CONTAINER, **options}) as response:
            yield from response.iter_bytes()

    def execute(self, pod: str, command: Sequence[str], stdin: Iterable[bytes]) -> bytes:
        """Returns its output. It is not told where its input ends: this protocol cannot say so."""
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), "true")
        query = {"container": CONTAINER, "command": command, **streams}
        url = self._http.base_url.join(f"{self._jobs}/pods/{pod}/exec")
        output = complaints = b""
        try:
            connection = websocket.create_connection(
                str(url.copy_with(scheme="wss", params=query)),
                header=self._headers(),
                subprotocols=["v4.channel.k8s.io"],
                sslopt={"context": self._tls},
                http_no_proxy=["*"],
                timeout=60,
            )
            with closing(connection):
                for block in stdin:
                    connection.send_binary(_STDIN + block)
                while frame := connection.recv_data()[1]:
                    if frame[:1] == _STDOUT and len(output) < _LONGEST_OUTPUT:
                        output += frame[1:]
                    elif frame[:1] == _STDERR:
                        complaints = (complaints + frame[1:])[-500:]
                    elif frame[:1] == _STATUS and frame[1:]:
                        status = json.loads(frame[1:])
                        if status["status"] == "Success":
                            return output
                        complaints = complaints or status["message"].encode()
        except (OSError, websocket.WebSocketException) as error:
            raise KubernetesError(f"Cannot enter the pod: {error}") from None
        raise KubernetesError(_printable(complaints) or "The connection to the pod was lost.")


def _printable(text: bytes) -> str:
    return "".join(filter(str.isprintable, text.decode(errors="replace").replace("\n", " ")))


@contextmanager
def _unless_gone() -> Iterator[None]:
    try:
        yield
    except KubernetesError as error:
        if error.status != 404:
            raise
