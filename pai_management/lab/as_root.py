"""Runs one function of `lifecycle` as root, through sudo if need be. The caller stays who it is.

The request goes to the other process as JSON on its input; progress and problems come back as
lines of JSON on its output.
"""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Concatenate, ParamSpec

from pai_formats.problems import PaiError, Problem
from pai_management.lab import lifecycle
from pai_management.lab.programs import RETRY, proxy_settings
from pai_management.progress import Progress

P = ParamSpec("P")

# Root's Python must find this very copy of paictl, and leave no files of root's in it.
_SERVE = (
    "import sys; sys.path.append(sys.argv[1]); "
    "from pai_management.lab.as_root import serve; serve()"
)
_PYTHON = (sys.executable, "-I", "-B", "-c", _SERVE, str(Path(__file__).parents[2]))


def ask_for_sudo() -> None:
    """Call it before a spinner takes the terminal, which would wipe out sudo's question."""
    require_linux()
    if os.geteuid() == 0:
        return
    if not shutil.which("sudo") or subprocess.run(["sudo", "true"]).returncode:
        fix = "Run this as root, or as a user who may use sudo."
        raise PaiError(Problem("The lab needs root, and sudo did not give it.", fix))


def require_linux() -> None:
    if sys.platform != "linux":
        fix = "Run paictl in a Debian or Ubuntu VM, such as one made by Lima, Multipass or Hyper-V."
        raise PaiError(Problem("The lab's machines are Linux containers: it needs Linux.", fix))


def as_root(
    action: Callable[Concatenate[Progress, P], None],
    progress: Progress,
    *arguments: P.args,
    **keywords: P.kwargs,
) -> None:
    ask_for_sudo()
    if os.geteuid() == 0:
        action(progress, *arguments, **keywords)
        return
    request = json.dumps([action.__name__, arguments, keywords, proxy_settings()])
    pipe = subprocess.PIPE
    with subprocess.Popen(["sudo", *_PYTHON], stdin=pipe, stdout=pipe, text=True) as root:
        assert root.stdin and root.stdout
        with root.stdin:
            root.stdin.write(request)
        replay(root.stdout, progress)


def serve() -> None:
    name, arguments, keywords, proxies = json.load(sys.stdin)
    os.environ.update(proxies)
    try:
        getattr(lifecycle, name)(_Relay(), *arguments, **keywords)
    except PaiError as error:
        _send("failed", [asdict(problem) for problem in error.problems])
    except OSError as error:
        _send("failed", [asdict(Problem(f"{error}.", RETRY))])
    except KeyboardInterrupt:
        sys.exit(130)
    else:
        _send("finished")


def replay(lines: Iterable[str], progress: Progress) -> None:
    """The lab's steps come one after another, so at most one is open."""
    with ExitStack() as step:
        for line in lines:
            match json.loads(line):
                case ["step", title]:
                    step.enter_context(progress.step(title))
                case ["step done", _]:
                    step.close()
                case ["failed", problems]:
                    raise PaiError(*(Problem(**problem) for problem in problems))
                case ["finished", _]:
                    return
        fix = "Run `paictl lab down`, then try again."
        raise PaiError(Problem("The part that runs under sudo ended early.", fix))


class _Relay(Progress):
    @contextmanager
    def step(self, title: str) -> Iterator[None]:
        _send("step", title)
        yield
        _send("step done")


def _send(event: str, content: object = None) -> None:
    with suppress(BrokenPipeError):  # With nobody listening, the work is still worth finishing.
        os.write(sys.stdout.fileno(), f"{json.dumps([event, content])}\n".encode())
