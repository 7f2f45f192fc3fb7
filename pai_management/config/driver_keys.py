"""The section `drivers` of services-configuration.yaml."""

import re
from typing import Annotated

from pydantic import Field

from pai_management.config.draft import Draft, obsolete
from pai_management.config.model import DriverSettings
from pai_management.config.values import Keys, Switch, Word, matching

_VERSION = r"[0-9]{3,4}(\.[0-9]{1,4}){0,2}"
_OLDEST_BRANCH = 470
_RETIRED = {
    "drivers.set-nvidia-runtime": obsolete("Cards reach jobs through CDI, with no runtime."),
    "drivers.pre-installed-nvidia-path": obsolete(
        "A driver is found through `nvidia-smi`, in the usual folders for programs."
    ),
    "drivers.enable-ib-installation": obsolete("InfiniBand's drivers come with the kernel."),
    "device-plugin": obsolete("The `drivers` service runs the plugins for NVIDIA and AMD cards."),
}
_TOO_OLD = obsolete("No supported system has so old a driver. The distribution's is installed.")


class DriversKeys(Keys):
    install: Switch = Field(True, description="Install NVIDIA's driver where none works.")
    version: (
        Annotated[Word, matching(_VERSION, "a driver's version", "Write it like `580`.")] | None
    ) = Field(None, description="The branch to install. Unset: the newest that fits the cards.")
    device_plugin: Switch = Field(True, description="False if you run a device plugin yourself.")

    def settings(self) -> DriverSettings:
        branch = _branch(self.version) if self.version else None
        return DriverSettings(self.install, branch, self.device_plugin)


def modernise_drivers(draft: Draft) -> None:
    draft.move({"cluster.nvidia-drivers-version": "drivers.version"})
    node = draft.find("drivers.version")
    version = str(node.value).strip() if node else ""
    is_too_old = re.fullmatch(_VERSION, version) and _branch(version) < _OLDEST_BRANCH
    draft.retire(_RETIRED | ({"drivers.version": _TOO_OLD} if is_too_old else {}))


def _branch(version: str) -> int:
    return int(version.partition(".")[0])
