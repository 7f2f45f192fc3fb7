"""Reaching the cluster: its machines over SSH, and its API by whichever way is open."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from urllib.parse import urlsplit

import urllib3
import yaml

from pai_formats.problems import PaiError, Problem
from pai_management.config import Configuration, Machine
from pai_management.remote import Fleet, connect_all
from pai_management.remote.kubeconfig import fetch_kubeconfig, require_kubernetes
from pai_management.remote.masters import QUORUM_FIX, answering_master
from pai_management.services.api import Api

DIRECT_SECONDS = 2
TUNNEL_SECONDS = 10


@dataclass(frozen=True)
class Cluster:
    config: Configuration
    fleet: Fleet
    api: Api


class StaleKubeconfigError(Exception):
    """The file is missing, damaged, or belongs to an earlier cluster."""


@contextmanager
def open_cluster(config: Configuration) -> Iterator[Cluster]:
    with ExitStack() as stack:
        fleet = stack.enter_context(connect_all([machine.login for machine in config.machines]))
        try:
            api = _connect(config, fleet, stack)
        except StaleKubeconfigError:
            api = _connect_afresh(config, fleet, stack)
        yield Cluster(config, fleet, api)


def _connect_afresh(config: Configuration, fleet: Fleet, stack: ExitStack) -> Api:
    master = answering_master(config, fleet)
    fetch_kubeconfig(fleet[master.login], config, master)
    try:
        return _connect(config, fleet, stack)
    except StaleKubeconfigError as error:
        cause = "Kubernetes does not accept the master's own credentials."
        fix = "Check this computer's clock, and run `paictl cluster certs check`."
        raise PaiError(Problem(cause, fix, master.hostname, str(error))) from None


def _connect(config: Configuration, fleet: Fleet, stack: ExitStack) -> Api:
    has_file = config.kubeconfig.exists()
    pool, server = read_kubeconfig(config.kubeconfig.read_bytes() if has_file else b"")
    stack.callback(pool.clear)
    has_choice = len(config.masters) > 1
    # An API server whose etcd is gone still answers /api, and another master would serve better.
    probe = "/readyz/etcd" if has_choice else "/api"
    # Behind a jump host, a master's address may be somebody else's on this side.
    is_near = not any(master.login.jump for master in config.masters)
    if is_near and _answers(pool, server + probe, DIRECT_SECONDS):
        return Api(pool, server)

    master = answering_master(config, fleet)
    require_kubernetes(fleet[master.login], config)
    if has_choice and urlsplit(server).hostname != master.address:
        # So that kubectl, and the next command, go straight to one that answers.
        fetch_kubeconfig(fleet[master.login], config, master)
    forward = fleet[master.login].forward("127.0.0.1", urlsplit(server).port or 443)
    tunnel = f"https://127.0.0.1:{stack.enter_context(forward)}"
    if _answers(pool, tunnel + probe, TUNNEL_SECONDS):
        return Api(pool, tunnel)
    raise PaiError(_silence(config, master))


def _silence(config: Configuration, master: Machine) -> Problem:
    if len(config.masters) > 1:
        cause = "No master's API server answers. etcd needs most of the masters, for its quorum."
        return Problem(cause, f"`paictl cluster status` shows which are down. {QUORUM_FIX}")
    fix = (
        "If the machine has just started, wait a minute. "
        f"Otherwise repair it with: paictl cluster k8s-bootup -p {config.folder}"
    )
    return Problem("Kubernetes' API server does not answer.", fix, master.hostname)


def read_kubeconfig(content: bytes) -> tuple[urllib3.PoolManager, str]:
    import kubernetes  # Slow, and `list`, `render` and `--help` do without it.

    settings = kubernetes.client.Configuration()
    try:
        contents = yaml.safe_load(content)
        kubernetes.config.load_kube_config_from_dict(contents, client_configuration=settings)
    except (
        TypeError,
        ValueError,
        kubernetes.config.ConfigException,
        yaml.YAMLError,
    ) as error:
        raise StaleKubeconfigError(type(error).__name__) from None
    # The proxy that the environment names is for the internet, not for the cluster.
    settings.proxy = None
    settings.connection_pool_maxsize = 16
    return kubernetes.client.rest.RESTClientObject(settings).pool_manager, settings.host


def _answers(pool: urllib3.PoolManager, url: str, seconds: int) -> bool:
    try:
        response = pool.request("GET", url, timeout=seconds, retries=False)
    except urllib3.exceptions.SSLError as error:
        raise StaleKubeconfigError(error) from None
    except urllib3.exceptions.HTTPError:
        return False
    if response.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        raise StaleKubeconfigError(response.reason)
    return response.status == HTTPStatus.OK
