"""How fast a task reads a data set, beside the same files on its machine's own disk.

python benchmarks/data_set_reads.py CONFIGURATION_FOLDER [SMALL_FILES [LARGE_MIB]]

The cluster must be up, with two workers of one size. One writes the data sets, and the other reads.
"""

import json
import secrets
import shlex
import statistics
import sys
import time
from pathlib import Path

from pai_client import Client
from pai_management.config import load_configuration, resolve_secrets
from pai_management.progress import Progress

KINDS = {"large": "One large file", "small": "Small files"}

MAKE = """
import os, sys
from concurrent.futures import ThreadPoolExecutor
top, small_files, large_mib = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
def write(path, size, blocks=1):
    with open(path, "wb") as file:
        for _ in range(blocks):
            file.write(os.urandom(size))
os.makedirs(f"{top}-large")
write(f"{top}-large/file", 2**20, large_mib)
for folder in range(100):
    os.makedirs(f"{top}-small/{folder}")
with ThreadPoolExecutor(16) as threads:
    list(threads.map(lambda n: write(f"{top}-small/{n % 100}/{n}", 10_000), range(small_files)))
"""

READ = """
import os, sys, time
began, buffer = time.perf_counter(), bytearray(2**20)
for folder, _, names in os.walk(sys.argv[2]):
    for name in names:
        with open(f"{folder}/{name}", "rb", buffering=0) as file:
            while file.readinto(buffer):
                pass
print("seconds", sys.argv[1], time.perf_counter() - began)
"""


class Bench:
    def __init__(self, client: Client, memory_mib: int) -> None:
        self._client, self._memory_mib = client, memory_mib
        self.name = f"bench-{secrets.token_hex(3)}"
        self.data_set = f"{client.user()}/{self.name}"

    def submit(self, *commands: str, copies: tuple[str, ...] = ()) -> str:
        """A task takes over half of a machine, so two never share one."""
        role = {"name": "main", "memoryMB": self._memory_mib, "command": " && ".join(commands)}
        job = {
            "jobName": f"{self.name}-{secrets.token_hex(2)}",
            "image": "paictl/python:bundled",
            "taskRoles": [role],
            "extras": {"paictl": {"localCopies": copies}},
        }
        return self._client.submit(json.dumps(job)).id

    def run(self, *commands: str, copies: tuple[str, ...] = ()) -> dict[str, float]:
        """The seconds of each read, and those from submission to the command's `start`."""
        submitted_at = time.time()
        job = self.submit("echo seconds start $(date +%s.%N)", *commands, copies=copies)
        status, log = self._client.wait(job), self._client.logs(job)
        if not status.succeeded:
            sys.exit(f"{status.reason}\n{log}")
        lines = (line.split() for line in log.splitlines() if line.startswith("seconds "))
        seconds = {label: float(value) for _, label, value in lines}
        return seconds | {"start": seconds["start"] - submitted_at}

    def measure(self, kind: str) -> dict[str, float]:
        name = f"{self.data_set}-{kind}"
        shared = self.run(read("first", f"/datasets/{name}"), read("second", f"/datasets/{name}"))
        copy = f"/local-datasets/{name}"
        first = self.run(read("read", copy), copies=(name,))
        # The copy and its peer take turns, so that neither has a warmer cache.
        peers = {"copy": copy, "disk": "/pai/work/disk"}
        turns = [read(f"{what}{n}", at) for n in range(5) for what, at in peers.items()]
        second = self.run(f"cp -r {copy} /pai/work/disk", "sync", *turns, copies=(name,))
        return {
            "The machine's own disk, read again": median(second, "disk"),
            "`/datasets`, first read": shared["first"],
            "`/datasets`, second read": shared["second"],
            "Local copy, first job: copy and read": first["start"]
            - shared["start"]
            + first["read"],
            "Local copy, later job: read": median(second, "copy"),
            "Local copy, later job: check for changes": second["start"] - shared["start"],
        }


def python(program: str, *arguments: object) -> str:
    return shlex.join(["python3", "-c", program, *map(str, arguments)])


def read(label: str, folder: str) -> str:
    return python(READ, label, folder)


def median(seconds: dict[str, float], prefix: str) -> float:
    return statistics.median(value for label, value in seconds.items() if label.startswith(prefix))


def main(folder: Path, small_files: int = 50_000, large_mib: int = 500) -> None:
    config = load_configuration(folder)
    memory = max(m.hardware.memory_mib or 0 for m in config.machines if m.takes_jobs) // 2 + 1
    with Client(f"http://{config.platform_master.address}:9186") as client:
        client.login("admin", resolve_secrets(config, None, Progress()).admin_password)
        bench = Bench(client, memory)
        top = f"/datasets/{bench.data_set}"
        writer = bench.submit(python(MAKE, top, small_files, large_mib), "echo made", "sleep 1d")
        try:
            while "made" not in client.logs(writer).split():
                if (status := client.status(writer)).has_ended:
                    sys.exit(f"{status.reason}\n{client.logs(writer)}")
                time.sleep(2)
            print(
                f"The large file has {large_mib} MiB. {small_files:,} small ones have 10 kB each."
            )
            print("\n| Data set | Work | Seconds | Speed beside the disk |\n|---|---|---|---|")
            for kind, title in KINDS.items():
                seconds = bench.measure(kind)
                disk = next(iter(seconds.values()))
                for work, took in seconds.items():
                    ratio = "" if "check" in work else f"{disk / took:.2g}"
                    print(f"| {title} | {work} | {took:.2f} | {ratio} |", flush=True)
        finally:
            if not client.status(writer).has_ended:
                client.stop(writer)
            bench.run(f"echo {top}-*/* | xargs -P 16 -n 1 rm -rf", f"rm -rf {top}-*")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
