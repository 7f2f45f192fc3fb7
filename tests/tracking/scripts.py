"""Training scripts as processes, with a Python that has only its standard library and our kit."""

import os
import subprocess
import sys
import textwrap

from pai_formats.jobs import JobSecrets
from pai_platform.jobs.trial_kit import kit_files
from pai_platform.settings import Settings

# Another one, such as a Python 3.7, shows that the SDK runs there too.
PYTHON = os.environ.get("PAICTL_TEST_JOB_PYTHON", sys.executable)


class Scripts:
    def __init__(self, folder):
        self.folder, self._started = folder, []
        self._sdk = folder / "pai_client.zip"
        self._sdk.write_bytes(kit_files("{}", JobSecrets(), Settings())[self._sdk.name])

    def start(self, body, **variables):
        """`body` runs inside the `with` block of `trial`."""
        program = (
            "import os, sys, time\n"
            "from pai_client import PaiError, tracking\n"
            "with tracking.start({'lr': 1}, folder=os.environ.get('FOLDER')) as trial:\n"
        ) + textwrap.indent(textwrap.dedent(body), "    ")
        process = subprocess.Popen(
            [PYTHON, "-S", "-u", "-c", program],
            env={"PYTHONPATH": str(self._sdk)} | {k: str(v) for k, v in variables.items()},
            cwd=self.folder,
            text=True,
            **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
        )
        self._started.append(process)
        return process

    def run(self, body, **variables):
        return output_of(self.start(body, **variables))

    def close(self):
        for process in self._started:
            with process:
                process.kill()


def output_of(process, code=0):
    out, err = process.communicate(timeout=120)
    assert process.returncode == code, err
    return out.strip()


def expect(process, line):
    said = process.stdout.readline().strip()
    assert said == line, said or process.stderr.read()


def go_on(process):
    """Ends the script's `input()`."""
    print(file=process.stdin, flush=True)
