"""The cluster's registry as one user reaches it."""

from dataclasses import replace

import httpx

from pai_client.addresses import GATEWAY_PATH
from pai_client.images.registry import TIMEOUT, Registry
from pai_client.transport import Transport
from pai_formats.images import REGISTRY, ImageName
from pai_formats.problems import PaiError, Problem


class RegistryAccount:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        account = transport.json("GET", "/registry")
        self.folder: str = account["folder"]
        gateway = httpx.URL(transport.url.removesuffix(GATEWAY_PATH))
        if not transport.url.endswith(GATEWAY_PATH):
            gateway = gateway.copy_with(port=account["gatewayPort"])
        self._http = transport.other_client(str(gateway), TIMEOUT)
        self.registry = Registry(self._http, self._token_for)

    def full_name(self, text: str) -> ImageName:
        """A bare name is one in the user's own folder."""
        name = ImageName.parse(text, REGISTRY)
        if name.registry != REGISTRY or name.digest:
            fix = f"Write NAME:TAG, or {REGISTRY}/{self.folder}/NAME:TAG."
            raise PaiError(Problem(f"{text} is not a tag in the cluster's registry.", fix))
        return name if "/" in text else replace(name, path=f"{self.folder}/{name.path}")

    def close(self) -> None:
        self._http.close()

    def _token_for(self, scope: str) -> str:
        return str(self._transport.json("GET", "/registry/token", params={"scope": scope})["token"])
