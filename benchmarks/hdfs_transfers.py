"""`pai fs put` and `get` on HDFS, through the gateway, beside Hadoop's own `hdfs dfs`.

python benchmarks/hdfs_transfers.py CONFIGURATION_FOLDER [MIB [RUNS]]

HDFS must be up, and `hdfs` on the PATH, as in the dev-box or after `paictl cluster install-tools`.
"""

import filecmp
import os
import secrets
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from pai_client import Client
from pai_management.config import Configuration, load_configuration, resolve_secrets
from pai_management.progress import Progress
from pai_management.remote import connect_all

PAI = str(Path(sys.executable).with_name("pai"))
SERVER_MEMORY = "grep VmHWM /proc/$(pgrep -f 'pai_platform [a]pi' | head -1)/status"


def measure(command: list[str], environment: dict[str, str]) -> tuple[float, float]:
    """Its seconds, and its peak memory in MB."""
    began = time.perf_counter()
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        said = process.stderr.read() if process.stderr else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed:\n{said}")
    return time.perf_counter() - began, usage.ru_maxrss * 1024 / 1e6


def server_peak_mb(config: Configuration) -> float:
    login = config.platform_master.login
    with connect_all([login]) as fleet:
        return int(fleet[login].run(SERVER_MEMORY).stdout.split()[1]) * 1024 / 1e6


def compare(folder: Path, remote: str, mib: int, runs: int, environment: dict[str, str]) -> None:
    source, back = folder / "source", folder / "back"
    with source.open("wb") as file:
        file.writelines(os.urandom(2**20) for _ in range(mib))
    tools = {"pai fs ": [PAI, "fs"], "hdfs dfs -": ["hdfs", "dfs"]}
    found = defaultdict(list)
    for _ in range(runs):
        for name, tool in tools.items():
            dash = "-" if name.endswith("-") else ""
            for verb, places in (("put", [str(source), remote]), ("get", [remote, str(back)])):
                found[name + verb].append(measure([*tool, dash + verb, *places], environment))
            if not filecmp.cmp(source, back, shallow=False):
                sys.exit(f"{tool[0]} brought back another file.")
            back.unlink()
            measure([PAI, "fs", "rm", remote], environment)
    seconds = {name: statistics.median(run[0] for run in each) for name, each in found.items()}
    for name in sorted(found, key=lambda name: name[-3:], reverse=True):
        took, memory = seconds[name], max(run[1] for run in found[name])
        ratio = seconds[f"hdfs dfs -{name[-3:]}"] / took
        figures = f"{took:.1f} | {mib / took:.0f} | {ratio:.2f} | {memory:.0f} MB"
        print(f"| {mib} | `{name}` | {figures} |", flush=True)


def main(folder: Path, mib: int = 1024, runs: int = 1) -> None:
    if not shutil.which("hdfs"):
        sys.exit(__doc__)
    config = load_configuration(folder)
    port = config.services.sections["pylon"]["port"]
    url = f"http://{config.platform_master.address}:{port}/rest-server"
    with Client(url) as client, tempfile.TemporaryDirectory() as scratch:
        token = client.login("admin", resolve_secrets(config, None, Progress()).admin_password)
        remote = f"{client.files.stat('hdfs://~').path}/bench-{secrets.token_hex(3)}"
        login = {"PAI_MASTER": url, "PAI_TOKEN": token, "HADOOP_USER_NAME": "admin"}
        before = server_peak_mb(config)
        print("| MiB | Command | Seconds | MiB/s | Speed beside `hdfs dfs` | Peak memory |")
        print("|---|---|---|---|---|---|")
        for size in (mib // 8, mib):
            compare(Path(scratch), remote, size, runs, os.environ | login)
        after = server_peak_mb(config)
        print(f"\nThe REST server's peak memory went from {before:.0f} MB to {after:.0f} MB.")
        client.logout()


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
