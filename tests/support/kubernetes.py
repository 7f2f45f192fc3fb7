"""The bundle's kube-apiserver and etcd on loopback, with RBAC on.

No controller or kubelet runs, so an object's status is what a test gives it. kube-scheduler runs
if it is asked for.
"""

import json
import secrets
import shutil
import ssl
import subprocess
import tempfile
import threading
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import httpx
import urllib3
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from pai_management.bundle import host_architecture
from pai_management.bundle.build import DEBIAN_RELEASE, open_cache
from pai_management.bundle.conda import pin_conda_package
from pai_management.bundle.debian_index import DebianIndex
from pai_management.bundle.kubernetes_versions import choose_version
from pai_management.bundle.lock_file import Lock
from pai_management.bundle.programs import host_programs
from pai_management.bundle.workshop import Workshop
from pai_management.config import BundleSettings
from pai_management.config.model import KubernetesSettings
from pai_management.progress import Progress
from pai_management.services.api import Api
from pai_management.services.derived_certificate import derived_certificate
from tests.support.postgres import free_port

ADMIN_TOKEN = "the-test-clusters-admin"
SCHEDULER_TOKEN = "the-test-clusters-kube-scheduler"


class ControlPlane:
    def __init__(self, folder, port, process):
        self.folder, self.address, self.process = folder, f"127.0.0.1:{port}", process
        self.authority = folder / "apiserver.crt"
        self.pids = {}
        """By program."""
        self.tls = ssl.create_default_context(cafile=self.authority)
        headers = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
        self.url = f"https://{self.address}"
        self.http = httpx.Client(
            base_url=self.url, verify=self.tls, headers=headers, trust_env=False, timeout=60
        )
        self._login = {
            "cert_file": str(folder / "paictl.crt"),
            "key_file": str(folder / "paictl.key"),
        }
        self.api = Api(urllib3.PoolManager(ca_certs=self.authority, **self._login), self.url)

    def create(self, path, manifest):
        """With the status that the manifest has."""
        made = self._checked(self.http.post(path, json=manifest))
        if "status" in manifest and not path.endswith("/nodes"):
            return self.set_status(f"{path}/{made['metadata']['name']}", manifest["status"])
        return made

    def set_status(self, path, status):
        return self.patch(f"{path}/status", {"status": status})

    def patch(self, path, change):
        headers = {"Content-Type": "application/merge-patch+json"}
        return self._checked(self.http.patch(path, json=change, headers=headers))

    def get(self, path):
        answer = self.http.get(path)
        return None if answer.status_code == 404 else self._checked(answer)

    def token_of(self, account, namespace="pai", **spec):
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
        return self._checked(self.http.post(path, json={"spec": spec}))["status"]["token"]

    def write_kubeconfig(self, path, token=None):
        cluster = {"server": self.url, "certificate-authority": str(self.authority)}
        user = {
            "client-certificate": self._login["cert_file"],
            "client-key": self._login["key_file"],
        }
        contents = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token} if token else user}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        path.write_text(json.dumps(contents))

    def _checked(self, answer):
        assert answer.is_success, answer.text
        return answer.json()


@contextmanager
def control_plane(*, with_scheduler=False):
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="control-plane-")))
        _fetch_programs(folder, with_scheduler)
        key = ec.generate_private_key(ec.SECP256R1()).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
        (folder / "signing.key").write_bytes(key)
        (folder / "tokens.csv").write_text(
            f"{ADMIN_TOKEN},admin,1,system:masters\n{SCHEDULER_TOKEN},system:kube-scheduler,2\n"
        )
        paictl = derived_certificate(secrets.token_hex(32))
        (folder / "paictl.crt").write_text(paictl.certificate)
        (folder / "paictl.key").write_text(paictl.key)
        log = cleanup.enter_context((folder / "log").open("wb"))
        pids = {}

        def start(program, **flags):
            options = (f"--{name.replace('_', '-')}={value}" for name, value in flags.items())
            process = subprocess.Popen(
                [folder / program, *options], cwd=folder, stdout=log, stderr=log, env={}
            )
            cleanup.callback(process.wait)
            cleanup.callback(process.kill)
            pids[program] = process.pid
            return process

        etcd, port = f"http://127.0.0.1:{free_port()}", free_port()
        start(
            "etcd",
            listen_client_urls=etcd,
            advertise_client_urls=etcd,
            listen_peer_urls=f"http://127.0.0.1:{free_port()}",
            unsafe_no_fsync="true",
        )
        server = start(
            "kube-apiserver",
            etcd_servers=etcd,
            bind_address="127.0.0.1",
            advertise_address="127.0.0.1",
            endpoint_reconciler_type="none",
            secure_port=port,
            cert_dir=folder,
            token_auth_file="tokens.csv",
            client_ca_file="paictl.crt",
            authorization_mode="RBAC",
            service_account_issuer="https://kubernetes.default.svc",
            service_account_key_file="signing.key",
            service_account_signing_key_file="signing.key",
            service_cluster_ip_range=KubernetesSettings().service_range,
            # Both wait for a controller.
            disable_admission_plugins="ServiceAccount,TaintNodesByCondition",
            # Only a node that names a stand-in kubelet here is ever dialled.
            kubelet_preferred_address_types="ExternalIP",
            allow_privileged="true",
        )
        plane = _await_ready(folder, port, server)
        cleanup.callback(plane.http.close)
        binding = {
            "metadata": {"name": "paictl"},
            "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "User", "name": "paictl"}],
        }
        plane.create("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", binding)
        if with_scheduler:
            plane.write_kubeconfig(folder / "scheduler.conf", SCHEDULER_TOKEN)
            # As kubeadm starts it, but for the port that serves its health and metrics.
            start("kube-scheduler", kubeconfig="scheduler.conf", leader_elect="true", secure_port=0)
        plane.pids = pids
        yield plane


@contextmanager
def stand_in_kubelet(plane, logs):
    """Serves `logs[pod, container, is_previous]`. Yields what a node's status says to lead here."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            query, (*_, pod, container) = dict(parse_qsl(url.query)), url.path.split("/")
            lines = logs.get((pod, container, "previous" in query), "").splitlines(keepends=True)
            self.send_response(200)
            self.end_headers()
            self.wfile.write("".join(lines[-int(query.get("tailLines", 0)) :]).encode())

        def log_message(self, *_):
            pass

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(plane.authority, plane.folder / "apiserver.key")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield {"kubeletEndpoint": {"Port": server.server_port}}
        finally:
            server.shutdown()


def _fetch_programs(folder, with_scheduler):
    settings, store = BundleSettings(), open_cache()
    version = choose_version(None, settings.source, ())
    lock = Lock(store, version, None, renew=False)
    with closing(Workshop(store, lock, host_architecture(), settings, Progress())) as workshop:
        packages = {
            "kube-apiserver": pin_conda_package(workshop, "kubernetes-server", version),
            "etcd": DebianIndex(workshop, DEBIAN_RELEASE).pin("etcd-server"),
        }
        if with_scheduler:
            packages["kube-scheduler"] = packages["kube-apiserver"]
        for name, package in packages.items():
            [program] = host_programs(workshop, package, (name,), str(folder))
            shutil.copy(program.blob.path, program.destination)
            Path(program.destination).chmod(0o700)


def _await_ready(folder, port, server):
    plane = None
    while True:
        assert server.poll() is None, (folder / "log").read_text()[-3000:]
        with suppress(OSError, httpx.TransportError):
            plane = plane or ControlPlane(folder, port, server)
            if plane.http.get("/readyz").is_success and plane.get("/api/v1/namespaces/default"):
                return plane
        time.sleep(0.1)
