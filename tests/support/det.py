"""Determined's real `det`. Its pins clash with ours, so it has an environment of its own."""

import fcntl
import hashlib
import os
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import pexpect

from pai_management.local_files import cache_folder
from tests.support.installs import UV

REQUIREMENTS = Path(__file__).with_name("det-requirements.txt")
_NOT_INHERITED = r"DET_|XDG_|\w+_CA_BUNDLE"


class Det:
    """One person's `det`, which keeps its logins under `home`."""

    def __init__(self, url, home, **variables):
        self.url = url
        # `requests` would prefer a CA bundle that is named there to the certificate of `det`.
        inherited = {k: v for k, v in os.environ.items() if not re.match(_NOT_INHERITED, k)}
        self._variables = inherited | {"HOME": str(home), "no_proxy": "*", **variables}

    def __call__(self, *arguments, cwd=None):
        """What it prints, if it succeeds."""
        result = self.run("-m", self.url, *arguments, cwd=cwd)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def run(self, *arguments, cwd=None, **variables):
        return subprocess.run(
            [det_program(), *map(str, arguments)],
            env=self._variables | variables,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )

    def login(self, user, password):
        status, output = self.try_login(user, password)
        assert status == 0, output

    def try_login(self, user, password):
        arguments = ["-m", self.url, "user", "login"]
        with pexpect.spawn(
            str(det_program()), arguments, env=self._variables, encoding="utf-8", timeout=120
        ) as det:
            det.expect("Username: ")
            det.sendline(user)
            det.expect("Password for user")
            det.sendline(password)
            output = det.read()
        return det.exitstatus, output


def digest_of(password):
    """What `det` sends in its place."""
    return hashlib.sha512(f"GubPEmmotfiK9TMD6Zdw{password}".encode()).hexdigest()


@cache
def det_program():
    folder = cache_folder() / "tests" / "det"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "bin/python").exists():
            subprocess.run([UV, "venv", "-q", "--clear", "-p", sys.executable, folder], check=True)
        subprocess.run(
            [UV, "pip", "sync", "-q", "--compile-bytecode", "-p", folder, REQUIREMENTS], check=True
        )
    return folder / "bin/det"
