"""The machines as paictl understood them, for the admin to look over."""

from pai_management.config.model import Configuration, Machine

HEADINGS = ("NAME", "ADDRESS", "ROLES", "CORES", "MEMORY", "GPUS")


def summary_rows(config: Configuration) -> list[tuple[str, ...]]:
    return [_row(machine) for machine in config.machines]


def _row(machine: Machine) -> tuple[str, ...]:
    hardware = machine.hardware
    roles = {
        "control-plane": machine.is_control_plane,
        "platform": machine.is_platform_master,
        "jobs": machine.takes_jobs,
    }
    return (
        machine.node_name,
        machine.address,
        ",".join(role for role, has_it in roles.items() if has_it) or "-",
        str(hardware.cores or "all"),
        f"{hardware.memory_mib / 1024:.1f} GiB" if hardware.memory_mib else "all",
        f"{hardware.gpus.count} x {hardware.gpus.model}" if hardware.gpus else "-",
    )
