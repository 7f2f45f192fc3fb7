"""Protocol v2 job files, with only what a test cares about spelled out."""

import json

PYTHON = "paictl/python:bundled"


def role(*commands, instances=1, gpus=0, cpus=1, memory=128, ports=None, **more):
    size = {"cpu": cpus, "memoryMB": memory, "gpu": gpus, "ports": ports or {}}
    return {
        "instances": instances,
        "dockerImage": "image",
        "resourcePerInstance": size,
        "commands": list(commands or ["true"]),
        **more,
    }


def job_text(roles=None, *, name="train", image=PYTHON, gang=True, paictl=None, **more):
    """`roles` maps names to `role`s. One `role` alone is called `worker`."""
    roles = roles or role()
    job = {
        "protocolVersion": 2,
        "name": name,
        "type": "job",
        "prerequisites": [{"name": "image", "type": "dockerimage", "uri": image}],
        "taskRoles": {"worker": roles} if "commands" in roles else roles,
        "extras": {"gangAllocation": gang, "paictl": paictl or {}},
    }
    return json.dumps(job | more)
