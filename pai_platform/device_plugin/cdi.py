"""The CDI file, which tells containerd what a container needs in order to use one card."""

import json
import os
from collections.abc import Sequence
from typing import Any

from pai_platform.device_plugin.machine import Machine

# NVIDIA's toolkit may keep a file of its own, and containerd drops a name that two files define.
KIND = "pai.local/gpu"
SPEC_FILE = "/run/cdi/paictl-gpus.json"

# Newer toolkits write more, which makes an older containerd refuse the whole file.
_VERSION = "0.5.0"
_EDITS = ("env", "deviceNodes", "hooks", "mounts")
_IGNORE_THE_IMAGE = "NVIDIA_VISIBLE_DEVICES=void"

# After a boot, /dev/nvidia-uvm is missing until something asks for it, and CUDA fails without it.
_GENERATE = """
nvidia-ctk system create-device-nodes --control-devices --load-kernel-modules >&2 ||
    nvidia-ctk system create-device-nodes --control-devices >&2
timeout -s KILL 120 nvidia-ctk cdi generate --format=json --device-name-strategy=uuid \
    --nvidia-cdi-hook-path="$(command -v nvidia-cdi-hook)" "$@"
"""


class ToolkitError(Exception):
    """The toolkit's last words."""


def write_spec(machine: Machine, uuids: Sequence[str]) -> None:
    done = machine.run(_GENERATE)
    if done.returncode:
        # A dead card fails the whole run. Newer toolkits can be told to pass it over.
        again = machine.run(_GENERATE, *(f"--device-id={uuid}" for uuid in uuids))
        done = done if again.returncode else again
    try:
        spec, _ = json.JSONDecoder().raw_decode(done.stdout.lstrip())
    except ValueError:
        raise ToolkitError(done.stderr.strip().rpartition("\n")[2]) from None
    machine.write(SPEC_FILE, json.dumps(_our_own(spec), indent=1))


def described_cards(machine: Machine) -> set[str]:
    return {device["name"] for device in _read_spec(machine)["devices"]}


def link_device_numbers(machine: Machine) -> None:
    """Makes the links in /dev/char that NVIDIA's driver leaves out.

    runc names a device to systemd by its link, and skips one that has none. systemd then takes
    that device away from the running container at its next reload.
    """
    spec = _read_spec(machine)
    for owner in (spec, *spec["devices"]):
        for node in owner["containerEdits"].get("deviceNodes", ()):
            path = node.get("hostPath") or node["path"]
            if not machine.path(path).is_char_device():
                continue
            number = machine.path(path).stat().st_rdev
            link = machine.path(f"/dev/char/{os.major(number)}:{os.minor(number)}")
            if not link.is_symlink():
                link.parent.mkdir(exist_ok=True)
                link.symlink_to(os.path.relpath(path, "/dev/char"))


def _read_spec(machine: Machine) -> Any:
    text = machine.read(SPEC_FILE)
    return json.loads(text) if text else {"containerEdits": {}, "devices": []}


def _our_own(spec: Any) -> dict[str, object]:
    common = _known_edits(spec)
    common["env"] = list(dict.fromkeys([*common.get("env", ()), _IGNORE_THE_IMAGE]))
    devices = [
        {"name": device["name"], "containerEdits": _known_edits(device)}
        for device in spec["devices"]
        if device["name"].startswith("GPU-")
    ]
    return {"cdiVersion": _VERSION, "kind": KIND, "containerEdits": common, "devices": devices}


def _known_edits(owner: Any) -> dict[str, Any]:
    return {key: value for key, value in owner.get("containerEdits", {}).items() if key in _EDITS}
