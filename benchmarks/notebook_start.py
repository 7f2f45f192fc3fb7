"""Times `pai notebook` until JupyterLab's page arrives, beside JupyterLab started by hand.

python benchmarks/notebook_start.py [RUNS]

It uses your `pai login`. The image must be on the workers:
paictl image push -p DIR -n jupyter --prepull
"""

import secrets
import statistics
import subprocess
import sys
import time
from pathlib import Path

import httpx

import pai_client
from pai_formats.images import JUPYTER_IMAGE

PAI = str(Path(sys.executable).with_name("pai"))
SIZE = ("--memory", "1G")
BY_HAND = """
import subprocess, time, urllib.request
started = time.monotonic()
options = ["--allow-root", "--no-browser", "--port=9999", "--IdentityProvider.token=t"]
server = subprocess.Popen(["jupyter-lab", *options], stderr=subprocess.DEVNULL)
while server.poll() is None:
    try:
        urllib.request.urlopen("http://localhost:9999/lab?token=t").read()
        print(time.monotonic() - started)
        server.kill()
        break
    except OSError:
        time.sleep(0.05)
"""


def main(runs: int) -> None:
    seconds: dict[str, list[float]] = {"`pai notebook`": [], "JupyterLab alone, in a task": []}
    with pai_client.connect() as client:
        for _ in range(runs):
            for times, measure in zip(seconds.values(), (with_pai, by_hand), strict=True):
                job = f"benchmark-{secrets.token_hex(3)}"
                times.append(measure(job))
                client.stop(job)
                client.wait(job)
                client.delete(job)
    print("| Until the page arrives | Median | Range |\n|---|---|---|")
    for work, times in seconds.items():
        spread = f"{min(times):.1f} to {max(times):.1f} s"
        print(f"| {work} | {statistics.median(times):.1f} s | {spread} |")


def with_pai(job: str) -> float:
    started = time.monotonic()
    command = [PAI, "notebook", "--no-browser", "--name", job, *SIZE]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as pai:
        try:
            link = pai.stdout and pai.stdout.readline().strip()
            if not link:
                sys.exit("The notebook did not open.")
            page = httpx.URL(link).copy_with(host="127.0.0.1")
            httpx.get(page, trust_env=False, timeout=60).raise_for_status()
            return time.monotonic() - started
        finally:
            pai.terminate()


def by_hand(job: str) -> float:
    run = [PAI, "run", "--no-upload", "--name", job, "--image", JUPYTER_IMAGE, *SIZE]
    return float(subprocess.check_output([*run, "--", "python", "-c", BY_HAND]))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 5)
