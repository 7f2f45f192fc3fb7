"""paictl installed as a user would, in an environment that cannot see the checkout."""

import shutil
import subprocess
import sys
from pathlib import Path

PROJECT = Path(__file__).parents[2]
UV = shutil.which("uv") or PROJECT / ".tools/bin/uv"


def install_from_wheel(folder):
    subprocess.run([UV, "build", "--quiet", "--wheel", "-o", folder / "dist", PROJECT], check=True)
    (wheel,) = (folder / "dist").glob("*.whl")
    return _install(folder, wheel)


def install_from_git(folder):
    """What is committed, which is all that others will get."""
    return _install(folder, f"git+{PROJECT.as_uri()}")


def _install(folder, requirement):
    """At the locked versions, so that another project's new release cannot fail the tests."""
    environment, locked = folder / "environment", folder / "locked.txt"
    export = ["export", "--frozen", "--no-emit-project", "--no-hashes", "--output-file", locked]
    subprocess.run([UV, "--quiet", *export], check=True, cwd=PROJECT)
    subprocess.run([UV, "venv", "--quiet", "--python", sys.executable, environment], check=True)
    options = ["--compile-bytecode", "--constraints", locked, "--python", environment]
    subprocess.run([UV, "--quiet", "pip", "install", *options, requirement], check=True, cwd=folder)
    return (environment / "bin/paictl",)
