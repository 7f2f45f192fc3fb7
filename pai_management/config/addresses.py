"""Addresses, host names and their ranges."""

import re
from collections.abc import Iterator
from ipaddress import IPv4Address, IPv4Interface, IPv4Network
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from pai_management.config.values import Word, filled_in, matching

MAX_MACHINES = 5000

_NUMERIC = re.compile(r"[\d.]+")
_RANGE = re.compile(r"(\d+\.\d+\.\d+\.)(\d+) *[-\u2013] *([\d.]+)")
_NEARLY_A_RANGE = re.compile(r"(\d+\.){3}[\d.-]+")
_HOST = re.compile(r"\w[\w.-]{0,252}", re.ASCII)


def expand_hosts(text: str) -> Iterator[str]:
    """One host, or each address of `10.0.0.10-10.0.0.20` or `10.0.0.10-20`. Checks at once."""
    span = _RANGE.fullmatch(text)
    if not span:
        return iter([check_host(text)])
    first = _address(span[1] + span[2])
    last = _address(span[3] if "." in span[3] else span[1] + span[3])
    count = int(last) - int(first) + 1
    if count < 1:
        raise ValueError("this range runs backwards.", "Put the lower address first.")
    if count > MAX_MACHINES:
        cause = f"this range has {count:,} addresses, and the limit is {MAX_MACHINES:,} machines."
        raise ValueError(cause, "Check both of its ends.")
    return (str(first + offset) for offset in range(count))


def check_host(text: str) -> str:
    if _NUMERIC.fullmatch(text):
        return str(_address(text))
    if _NEARLY_A_RANGE.fullmatch(text):
        fix = "Write one like `10.0.0.1`. quick-start.yaml also takes a range like `10.0.0.10-20`."
        raise ValueError("this is not an address.", fix)
    if not _HOST.fullmatch(text):
        raise ValueError(
            "this is not an IPv4 address or a host name.",
            "Give one host to a line, with no user or port: those have keys of their own.",
        )
    return text


def node_name_for(hostname: str) -> str:
    """Kubernetes wants a lower-case DNS name that also fits in a label."""
    parts = (re.sub(r"[^a-z0-9-]", "-", part).strip("-") for part in hostname.lower().split("."))
    name = ".".join(part for part in parts if part)
    if len(name) > 63:
        name = name.partition(".")[0][:63].rstrip("-")
    return name or "node"


def _address(text: str) -> IPv4Address:
    try:
        return IPv4Address(text)
    except ValueError:
        fix = "Write four numbers from 0 to 255 with no leading zeros, like `10.0.0.1`."
        raise ValueError(f"`{text[:45]}` is not an IPv4 address.", fix) from None


def _usable_address(text: str) -> str:
    address = _address(text)
    if address.is_unspecified or address.is_multicast or address.is_reserved:
        raise ValueError(f"no machine can have the address {address}.", "Give its real address.")
    return str(address)


def _range(value: object) -> IPv4Network:
    text = str(filled_in(value))
    try:
        interface = IPv4Interface(text if "/" in text else "")
    except ValueError:
        raise ValueError("this is not an IPv4 range.", "Write it like `10.254.0.0/16`.") from None
    if interface.ip != interface.network.network_address:
        raise ValueError(f"{text} is not the start of a range.", f"Write `{interface.network}`.")
    return interface.network


def _address_or_range(text: str) -> str:
    return str(_range(text) if "/" in text else _usable_address(text))


def _node_name(text: str) -> str:
    if text.lower() != node_name_for(text):
        raise ValueError("Kubernetes cannot take this name.", f"Write `{node_name_for(text)}`.")
    return text.lower()


Address = Annotated[Word, AfterValidator(_usable_address)]
AddressOrRange = Annotated[Word, AfterValidator(_address_or_range)]
Host = Annotated[Word, AfterValidator(check_host)]
Hostname = Annotated[Word, matching(_HOST.pattern, "a host name", "Give what `hostname` prints.")]
NodeName = Annotated[Word, AfterValidator(_node_name)]
Range = Annotated[IPv4Network, BeforeValidator(_range, json_schema_input_type=str)]
Url = Annotated[
    Word, matching(r"https?://[^\s/]\S*", "a web address", "Start it with http:// or https://.")
]
