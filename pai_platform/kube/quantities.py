"""Amounts as Kubernetes writes them, such as `250m` and `4Gi`."""

import re
from collections.abc import Mapping
from decimal import Decimal

_QUANTITY = re.compile(r"([-+.\d]+(?:[eE][-+]?\d+)?)(\D*)")
_SCALES = {
    **{unit: Decimal(1000) ** (power - 3) for power, unit in enumerate([*"num", "", *"kMGTPE"])},
    **{f"{unit}i": Decimal(1024) ** power for power, unit in enumerate("KMGTPE", start=1)},
}


def quantity(amounts: Mapping[str, str], name: str) -> Decimal:
    parts = _QUANTITY.fullmatch(amounts.get(name, ""))
    return Decimal(parts[1]) * _SCALES[parts[2]] if parts else Decimal()
