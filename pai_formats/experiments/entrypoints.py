"""An `entrypoint` as a shell command, or the reason why only Determined can run it."""

import re
import shlex

from pai_formats.jobs.findings import Findings
from pai_formats.problems import Problem

_TRIAL_CLASS = re.compile(r"[\w.]+:[\w.]+")
_TRIAL_OPTION = re.compile(r"\s--trial[\s=]+([\w.]+:[\w.]+)")
_MODULE = re.compile(r"(?<!\S)-m\s+(determined\.[\w.]+)")
_TORCH_LAUNCHER = "determined.launch.torch_distributed"
# torchrun's own options stand before a `--`, and then comes a whole command.
_TORCH_LAUNCH = re.compile(
    rf"-m\s+{re.escape(_TORCH_LAUNCHER)}(?P<options>(?: +-[^\n]{{1,1000}}?)?? +--)?"
    r" +(?P<program>[^-\s]\S*)"
)

_PORT_THE_CLASS = (
    "Write a script with its own loop: build the model and the data as the class does, call its "
    "training and evaluation code, and report with `pai_client.tracking`. Then set "
    "`entrypoint: python3 train.py`. See Porting in docs/experiments.md."
)
_UNDER_TORCHRUN = f"`python3 -m {_TORCH_LAUNCHER} python3 train.py`, which runs under torchrun"
_INSTEAD_OF_LAUNCHER = {
    "deepspeed": f"DeepSpeed needs no launcher of its own. Start it with {_UNDER_TORCHRUN}.",
    "horovod": f"Port the script to DistributedDataParallel, and start it with {_UNDER_TORCHRUN}.",
    "tensorflow": "Start the script itself, as in `python3 train.py`: each task has TF_CONFIG.",
    "torch_distributed": f"Write it like {_UNDER_TORCHRUN}. Its options go before a `--`.",
}


def command_of(entrypoint: str | list[str], findings: Findings) -> tuple[str, tuple[Problem, ...]]:
    """The command, and what stands in the way of running it."""
    command = entrypoint if isinstance(entrypoint, str) else shlex.join(entrypoint)
    where = findings.document.where(["entrypoint"])
    if not command:
        findings.refuse(["entrypoint"], "`entrypoint` is empty.", "Write `python3 train.py`.")
    option = _TRIAL_OPTION.search(command) if _MODULE.search(command) else None
    if option or _TRIAL_CLASS.fullmatch(command):
        name = (option[1] if option else command)[:100]
        cause = f"`{name}` is a Trial class, which only Determined's training loop can run."
        return command, (Problem(cause, _PORT_THE_CLASS, where),)

    if _TORCH_LAUNCHER in command:
        command = _TORCH_LAUNCH.sub(_torchrun, command.replace("\\\n", " "))
    if module := _MODULE.search(command):
        cause = f"`{module[1][:100]}` needs Determined's master and its training harness."
        if module[1] == _TORCH_LAUNCHER:
            cause = f"No command follows `{_TORCH_LAUNCHER}`."
        fix = _INSTEAD_OF_LAUNCHER.get(module[1].rpartition(".")[2], "Start the script itself.")
        return command, (Problem(cause, fix, where),)
    return command, ()


def _torchrun(launch: re.Match[str]) -> str:
    options = (launch["options"] or "").removesuffix("--").rstrip()
    program = launch["program"]
    as_it_is = "" if program.strip("'\"").endswith(".py") else " --no-python"
    return f"-m torch.distributed.run{options}{as_it_is} {program}"
