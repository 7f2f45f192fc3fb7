"""JSON Schemas of the files, in today's spelling, for editors to complete and check them."""

from typing import Any

from pai_management.config.kubernetes_file import KubernetesFile
from pai_management.config.machine_file import MachineFile
from pai_management.config.quick_start import QuickStartKeys
from pai_management.config.services_file import ServicesFile
from pai_management.config.values import Keys

_MODELS: dict[str, type[Keys]] = {
    "quick-start": QuickStartKeys,
    "cluster": MachineFile,
    "kubernetes": KubernetesFile,
    "services": ServicesFile,
}


def json_schema(kind: str) -> dict[str, Any]:
    schema = _MODELS[kind].model_json_schema()
    schema["title"] = f"paictl's {kind} file"
    if kind == "services":
        schema["additionalProperties"] = {"type": "object", "description": "A service of your own."}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
