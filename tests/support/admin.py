"""An admin at a terminal: runs the real paictl and kubectl against one configuration folder."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from pai_client import Client
from pai_management.config import load_configuration, resolve_secrets
from pai_management.local_files import cache_folder
from pai_management.progress import Progress

PAICTL = (sys.executable, str(Path(__file__).parents[2] / "paictl.py"))


@dataclass(frozen=True)
class Admin:
    folder: Path
    home: Path
    program: tuple = PAICTL

    @property
    def environment(self):
        """A home of its own, but the real cache: building the bundle takes minutes."""
        own = {"HOME": str(self.home), "PAICTL_CACHE": str(cache_folder())}
        return {key: value for key, value in os.environ.items() if key != "KUBECONFIG"} | own

    @property
    def config(self):
        return load_configuration(self.folder)

    @property
    def api_url(self):
        return f"http://{self.config.platform_master.address}:9186"

    @property
    def password(self):
        return resolve_secrets(self.config, None, Progress()).admin_password

    def run(self, *arguments, check=True, stdin=""):
        """stdout holds stderr too, as a terminal would."""
        done = subprocess.run(
            list(map(str, arguments)),
            env=self.environment,
            cwd=self.home,
            input=stdin,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        assert "Traceback" not in done.stdout or not check, done.stdout
        assert done.returncode == 0 or not check, done.stdout
        return done

    def paictl(self, *arguments, **options):
        """With `-p FOLDER` added."""
        return self.run(*self.program, *arguments, "-p", self.folder, **options)

    def generate(self, quick_start, *arguments, **options):
        generate = ("cluster", "generate-configuration", "-i", quick_start, "-o", self.folder)
        return self.run(*self.program, *generate, *arguments, **options)

    def kubectl(self, *arguments, **options):
        program = self.home / "kubectl"
        if not program.exists():
            self.paictl("cluster", "install-kubectl", "--to", self.home)
        kubeconfig = self.folder / "kubeconfig"
        return self.run(program, "--kubeconfig", kubeconfig, *arguments, **options).stdout

    def get(self, *arguments):
        return json.loads(self.kubectl("get", *arguments, "-o", "json"))

    def client(self):
        client = Client(self.api_url)
        client.login("admin", self.password)
        return client


def eventually(condition, seconds=120):
    """Returns the condition's first true value. The limit only ends a wait that is hopeless."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.5)
    return value
