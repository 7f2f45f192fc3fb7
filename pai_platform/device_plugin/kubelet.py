"""The plugin's two conversations with kubelet: offering cards, and asking who holds them."""

import hashlib
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

from pai_platform.device_plugin import cdi, protocol
from pai_platform.device_plugin.ledger import Holder, Ledger, NotOnOfferError

# kubelet may miss a list around its own restart, so the list is repeated.
REPEAT_SECONDS = 30
_CALL_SECONDS = 3
_CONNECT_SECONDS = 10


class Endpoint:
    """One resource's socket. It serves one kubelet process; the next gets a new endpoint."""

    def __init__(self, kubelet_folder: Path, resource: str, ledger: Ledger) -> None:
        self._resource, self._ledger = resource, ledger
        name = f"pai-{hashlib.sha256(resource.encode()).hexdigest()[:12]}.sock"
        self._socket = kubelet_folder / "device-plugins" / name
        self._opened_at = time.monotonic()
        self._watchers: set[grpc.ServicerContext] = set()
        self._is_closing = False
        methods: dict[str, grpc.RpcMethodHandler] = {
            "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda *_: b""),
            "ListAndWatch": grpc.unary_stream_rpc_method_handler(self._list_and_watch),
            "Allocate": grpc.unary_unary_rpc_method_handler(self._allocate),
        }
        service = grpc.method_handlers_generic_handler(protocol.DEVICE_PLUGIN, methods)
        self._server = grpc.server(ThreadPoolExecutor(4), [service])

    @property
    def is_connected(self) -> bool:
        """A kubelet that restarts deletes every plugin's socket, and waits to be called again."""
        is_new = time.monotonic() - self._opened_at < _CONNECT_SECONDS
        return self._socket.exists() and (is_new or bool(self._watchers))

    def open(self) -> None:
        self._socket.unlink(missing_ok=True)
        self._server.add_insecure_port(f"unix:{self._socket}")
        self._server.start()
        request = protocol.RegisterRequest(protocol.VERSION, self._socket.name, self._resource)
        try:
            _call(self._socket.with_name("kubelet.sock"), protocol.REGISTER, bytes(request))
        except grpc.RpcError:
            self.close()
            raise

    def close(self) -> None:
        with self._ledger.changed:
            self._is_closing = True
            self._ledger.changed.notify_all()
        self._server.stop(grace=1).wait()
        self._socket.unlink(missing_ok=True)

    def _list_and_watch(self, _: bytes, context: grpc.ServicerContext) -> Iterator[bytes]:
        self._watchers.add(context)
        context.add_callback(lambda: self._watchers.discard(context))
        while context.is_active():
            offer = self._ledger.offer(self._resource)
            devices = [
                protocol.Device(name, "Healthy" if is_healthy else "Unhealthy")
                for name, is_healthy in offer.items()
            ]
            yield bytes(protocol.ListAndWatchResponse(devices))
            if self._is_closing:
                return
            self._await_other_than(offer)

    def _await_other_than(self, offer: dict[str, bool]) -> None:
        with self._ledger.changed:
            self._ledger.changed.wait_for(
                lambda: self._is_closing or self._ledger.offer(self._resource) != offer,
                REPEAT_SECONDS,
            )

    def _allocate(self, request: bytes, context: grpc.ServicerContext) -> bytes:
        response = protocol.AllocateResponse()
        for container in protocol.AllocateRequest.loads(request).containers:
            try:
                uuids = self._ledger.grant(self._resource, container.device_ids)
            except NotOnOfferError as error:
                context.abort(grpc.StatusCode.FAILED_PRECONDITION, str(error))
            names = [protocol.CdiDevice(f"{cdi.KIND}={uuid}") for uuid in uuids]
            response.containers.append(protocol.ContainerAllocateResponse(names))
        return bytes(response)


def read_holders(kubelet_folder: Path) -> dict[str, Holder]:
    """By device, which for a card is its UUID."""
    answer = _call(kubelet_folder / "pod-resources/kubelet.sock", protocol.LIST_POD_RESOURCES, b"")
    return {
        device: Holder(held.resource_name, f"{pod.namespace}/{pod.name}")
        for pod in protocol.ListPodResourcesResponse.loads(answer).pods
        for container in pod.containers
        for held in container.devices
        for device in held.device_ids
    }


def _call(socket: Path, method: str, request: bytes) -> bytes:
    # Go's server refuses the authority that gRPC would make of a socket's path.
    options = [("grpc.default_authority", "localhost"), ("grpc.use_local_subchannel_pool", 1)]
    with grpc.insecure_channel(f"unix:{socket}", options) as channel:
        answer: bytes = channel.unary_unary(method)(request, timeout=_CALL_SECONDS)
        return answer
