"""Tells TensorFlowOnSpark its own address. Python runs this file at its start, under Spark.

Left alone, it asks for the route to a public DNS server, which a closed network may not have.
"""

import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

ADDRESS = os.environ.get("SPARK_LOCAL_HOSTNAME")


class Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        vars(module)["get_ip_address"] = lambda: ADDRESS


class Finder:
    """Importing the package here and now would change the logging of every Python program."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == "tensorflowonspark.util" else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = Loader(name, spec.loader.path)
        return spec


if ADDRESS:
    sys.meta_path.insert(0, Finder())
