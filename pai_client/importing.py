"""Starting a program sooner."""

import gc
import importlib
from types import ModuleType


def import_for_good(name: str) -> ModuleType:
    """Keeps the collector off what is imported, which it would search again and again in vain."""
    gc.disable()
    try:
        return importlib.import_module(name)
    finally:
        gc.freeze()
        gc.enable()
