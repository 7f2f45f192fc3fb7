"""What the jobs of `pai notebook`, `pai tensorboard` and `pai shell` run, and how they are opened.

Their servers listen on the task's loopback, so the only way in is through the REST server.
"""

import logging
import re
import secrets
from dataclasses import dataclass, field

from pai_client import frames
from pai_client.entering import Entrance, Source
from pai_formats.jobs import JobSecrets
from pai_formats.problems import PaiError, Problem

logger = logging.getLogger("pai_client")

JUPYTER_PORT, TENSORBOARD_PORT = 8888, 6006
BASE_PATH_VARIABLE = "JUPYTER_BASE_PATH"

_WORK = "/pai/work"
_BUSYBOX = "/pai/runtime/busybox"
_JUPYTER_OPTIONS = (
    "--no-browser --allow-root --ip=127.0.0.1 --ServerApp.port_retries=0",
    "--ServerApp.allow_remote_access=True",  # Any name in the Host header. The token guards it.
    f'--ServerApp.base_url="${{{BASE_PATH_VARIABLE}-}}/"',
    "--FileContentsManager.delete_to_trash=False",  # A trash folder would fill the quota unseen.
    "--NotebookNotary.db_file=:memory:",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
)
_AWAIT_SERVER = f"""
[ "$PAI_INTERACTIVE" = "$0" ] || exit 3
until nc 127.0.0.1 "$1" -e true 2>/dev/null; do sleep 0.1; done
cat {_WORK}/notice >&2 2>/dev/null
[ "$0" != notebook ] || printf %s "${BASE_PATH_VARIABLE}/lab?token=$(cat "$JUPYTER_TOKEN_FILE")"
"""


@dataclass(frozen=True)
class Program:
    kind: str
    commands: list[str]
    variables: dict[str, str] = field(default_factory=dict)
    secrets: dict[str, str] = field(default_factory=dict)


def notebook(base_path: str = "") -> Program:
    """With `base_path`, such as `/thesis`, it can share a host with others."""
    commands = [
        _require("jupyter-lab", "JupyterLab"),
        # As a secret of the job, the token is the same after a preemption.
        """(umask 077; printf %s '<% $secrets.token %>' >"$JUPYTER_TOKEN_FILE")""",
        f"exec jupyter-lab {' '.join(_JUPYTER_OPTIONS)}",
    ]
    variables = {
        "JUPYTER_PORT": str(JUPYTER_PORT),
        "JUPYTER_TOKEN_FILE": f"{_WORK}/jupyter-token",
        # Sockets and SQLite files do not belong on shared storage.
        "JUPYTER_RUNTIME_DIR": f"{_WORK}/jupyter",
        "IPYTHONDIR": f"{_WORK}/ipython",
        BASE_PATH_VARIABLE: base_path,
    }
    return Program("notebook", commands, variables, {"token": secrets.token_hex(24)})


def token_among(job_secrets: JobSecrets) -> str:
    """That of a `notebook`."""
    return str(job_secrets.values.get("token", ""))


def tensorboard(folder: str) -> Program:
    address = f"--host=127.0.0.1 --port={TENSORBOARD_PORT}"
    commands = [
        _require("tensorboard", "TensorBoard"),
        f'exec tensorboard --logdir="$TENSORBOARD_LOGDIR" {address}',
    ]
    return Program("tensorboard", commands, {"TENSORBOARD_LOGDIR": folder})


def shell() -> Program:
    return Program("shell", [f"exec {_BUSYBOX} sleep inf"])


async def await_server(entrance: Entrance, job: str, kind: str, port: int) -> str | None:
    """Returns the path of the first page, which may be empty, or None if the task ends first."""
    output = bytearray()

    async def no_input() -> Source:
        yield frames.END_OF_INPUT

    async def keep(stream: bytes, data: bytes) -> None:
        if stream == frames.STDOUT:
            output.extend(data)
        else:
            logger.warning("%s", data.decode(errors="replace").strip())

    command = [_BUSYBOX, "sh", "-c", _AWAIT_SERVER, kind, str(port)]
    status = await entrance.execute(command, no_input(), keep)
    if status == 3:
        fix = f"`pai shell --attach {job}` opens a shell in it."
        raise PaiError(Problem(f"This job was not started by `pai {kind}`.", fix, job))
    return None if status else output.decode(errors="replace")


def own_host(job_name: str) -> str:
    """Browsers take any name under `localhost` for this computer.

    Cookies go to every port of a host, so a page needs a host of its own to see nobody else's,
    such as those of a portal that is forwarded to this computer too.
    """
    return f"{re.sub('[^a-z0-9]+', '-', job_name.lower())[:63].strip('-') or 'job'}.localhost"


def _require(program: str, title: str) -> str:
    complaint = f"This image has no {title}. Install it there, or leave out --image."
    return f"command -v {program} >/dev/null || {{ echo '{complaint}' >&2; exit 127; }}"
