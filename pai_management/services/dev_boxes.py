"""The addresses from which admins run paictl. The firewall admits them to the guarded ports."""

from ipaddress import ip_address

from pai_management.services.access import Cluster
from pai_management.services.api import CONFIG_MAP


def dev_boxes(cluster: Cluster) -> list[str]:
    """This one joins those that the cluster remembers, so that no admin locks another out."""
    config = cluster.config
    if not config.services.sections["job-firewall"]["admit-dev-boxes"]:
        return []
    stored = cluster.api.get(CONFIG_MAP, "job-firewall-result") or {}
    known = set(stored.get("data", {}).get("dev-boxes", "").split())
    if seen := cluster.fleet[config.platform_master.login].own_address:
        address = ip_address(seen.partition("%")[0])
        is_machine = seen in (machine.address for machine in config.machines)
        if address.version == 4 and not (address.is_loopback or is_machine):
            known.add(seen)
    return sorted(known)
