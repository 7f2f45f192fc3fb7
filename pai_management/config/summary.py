"""The machines as paictl understood them, for the admin to look over."""

from pai_management.config.model import Agent, Configuration, Machine

HEADINGS = ("NAME", "ADDRESS", "ROLES", "CORES", "MEMORY", "GPUS")
AGENT_HEADINGS = ("AGENT", "MACHINE", "POOL", "SLOTS", "STATE")


def summary_rows(config: Configuration) -> list[tuple[str, ...]]:
    return [_row(machine) for machine in config.machines]


def agent_rows(config: Configuration) -> list[tuple[str, ...]]:
    with_cards = {machine.node_name for machine in config.machines if machine.hardware.gpus}

    def slots(agent: Agent) -> str:
        if agent.takes_cards and agent.machine in with_cards:
            return f"GPU {','.join(agent.visible_gpus)}" if agent.visible_gpus else "all GPUs"
        return "none" if agent.slot_type == "none" else "CPU"

    return sorted(
        (agent.id, agent.machine, agent.pool, slots(agent), "up" if agent.is_enabled else "down")
        for agent in config.services.agents
    )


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
