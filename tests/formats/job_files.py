"""Small job files to change, and what becomes of them."""

import json
import subprocess

import pytest

from pai_formats.jobs import parse_job
from pai_formats.problems import PaiError

V2 = """\
protocolVersion: 2
name: train
type: job
prerequisites:
  - {name: image, type: dockerimage, uri: python}
taskRoles:
  worker:
    instances: 2
    dockerImage: image
    resourcePerInstance: {cpu: 1, memoryMB: 512, gpu: 1}
    commands:
      - echo main
"""


def v2(more="", *, command=None, prerequisites=""):
    """`more` is added at the end: indented by four, it belongs to the role."""
    text = V2.replace("taskRoles:", f"{prerequisites}taskRoles:") + more
    return text if command is None else text.replace("echo main", command)


def v1(role=None, **more):
    roles = [{"name": "main", "command": "true", **(role or {})}]
    return json.dumps({"jobName": "train", "image": "python", "taskRoles": roles, **more}, indent=1)


def parse(text):
    return parse_job(text, "job")


def faults(text):
    with pytest.raises(PaiError) as caught:
        parse(text)
    return [f"{problem} {problem.fix}" for problem in caught.value.problems]


def warnings(text):
    return [f"{problem} {problem.fix}" for problem in parse(text).warnings]


def run(text):
    """The first role's script in a real bash."""
    parsed = parse(text)
    script = parsed.secrets.reveal(parsed.job.roles[0].script)
    return subprocess.run(["bash", "-c", script], capture_output=True, text=True)
