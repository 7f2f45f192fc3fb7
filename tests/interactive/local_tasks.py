"""A stand-in for Kubernetes' exec, so that the rest of the way into a task is tested with no lab.

A task is the real wrapper in the real bundled image, in namespaces of its own.
tests/end_to_end/test_interactive.py goes the same way through Kubernetes.
"""

import asyncio
import fcntl
import json
import os
import ssl
import struct
import subprocess
import termios
import threading
from base64 import b64decode
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from websockets import ConnectionClosed
from websockets.asyncio.server import serve

from pai_formats.jobs import JobSecrets
from pai_platform import jobs
from pai_platform.jobs import manifests
from pai_platform.jobs.rows import find_file, find_job
from pai_platform.jobs.tasks import pod_name
from tests.support.sshd import wait_until
from tests.support.stored_jobs import StoredJob

TOKEN = "of the service account"
TIOCSPTLCK, TIOCGPTPEER = 0x40045431, 0x5441
MOUNTS = """
root=$0/root
mount -t overlay -o "lowerdir=$1,upperdir=$0/files,workdir=$0/overlay" overlay "$root"
shift
mkdir -p "$root/proc" "$root/dev/pts"
mount -t proc proc "$root/proc"
mount -t devpts -o newinstance devpts "$root/dev/pts"
for device in null tty urandom zero; do
    touch "$root/dev/$device"
    mount --bind "/dev/$device" "$root/dev/$device"
done
ln -s pts/ptmx "$root/dev/ptmx"
ln -s /proc/self/fd "$root/dev/fd"
ip link set lo up
exec chroot "$root" "$@"
"""


class LocalTask:
    """Starts the first task of a job that was submitted. `job.start()` then makes that known."""

    def __init__(self, api, user, name, image, folder):
        self.job = StoredJob(api, user, name)
        detail = jobs.job_detail(api.database, user, name)
        with api.database.transaction() as session:
            row = find_job(session, user, name)
            secrets = JobSecrets.model_validate_json(find_file(session, row).secrets or "{}")
        plan = manifests.AttemptPlan(detail.job, row.key, user, "default", 0, api.settings)
        self.pod = pod_name(row.key, attempt=0, rank=0, retry=0)
        self.files, self.log = folder / "files", folder / "log"
        for path in ("root", "overlay", "files/pai/task", "files/pai/work", f"files/home/{user}"):
            (folder / path).mkdir(parents=True)
        for file, content in manifests.secret_manifests(plan, secrets)[0]["data"].items():
            (self.files / "pai/task" / file).write_bytes(b64decode(content))
        self._variables = ["PATH=/opt/conda/bin:/usr/local/bin:/usr/bin", "HOME=/root"]
        self._variables += [
            f"PAI_HOME=/home/{user}",
            f"PAI_INTERACTIVE={detail.job.interactive or ''}",
        ]
        wrapper = [manifests.BUSYBOX, "sh", "/pai/task/wrapper.sh", "/pai", "command-0"]
        apart = ["unshare", "--pid", "--mount", "--net", "--fork", "--kill-child"]
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                [*apart, "sh", "-ec", MOUNTS, folder, image, *self._inside(wrapper)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        wait_until(lambda: self.process.poll() or (self.files / "pai/work/command.pid").exists())
        assert (self.files / "pai/work/command.pid").exists(), self.log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def entering(self, command, with_terminal):
        session = ["/pai/runtime/busybox", "setsid", *["-c"] * with_terminal]
        enter = ["nsenter", "-t", self._pid(), "--pid", "--mount", "--net", "--root", "--wd"]
        return [*enter, *self._inside([*session, *command])]

    def open_terminal(self):
        flags = os.O_RDWR | os.O_NOCTTY
        master = os.open(f"/proc/{self._pid()}/root/dev/pts/ptmx", flags)
        fcntl.ioctl(master, TIOCSPTLCK, struct.pack("i", 0))
        return master, fcntl.ioctl(master, TIOCGPTPEER, flags)

    def _pid(self):
        parent = self.process.pid
        return Path(f"/proc/{parent}/task/{parent}/children").read_text().split()[0]

    def _inside(self, command):
        return ["/usr/bin/env", "-i", *self._variables, *command]


@contextmanager
def exec_server(tasks, certificate, key):
    """Yields its port. `tasks` holds `LocalTask`s by their pods' names."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)

    def admit(connection, request):
        task = tasks.get(urlsplit(request.path).path.split("/")[-2])
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            return connection.respond(401, "Unauthorized")
        if not task or task.process.poll() is not None:
            return connection.respond(404, "pod not found")
        connection.task = task
        return None

    async def start():
        versions = ["v5.channel.k8s.io", "v4.channel.k8s.io"]
        options = {"ssl": tls, "process_request": admit, "subprotocols": versions}
        return await serve(_execute, "127.0.0.1", 0, ping_interval=None, **options)

    async def stop():
        server.close()
        await server.wait_closed()

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(start())
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield server.sockets[0].getsockname()[1]
    finally:
        for task in tasks.values():
            task.kill()
        asyncio.run_coroutine_threadsafe(stop(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


async def _execute(connection):
    """As Kubernetes does, this leaves the command running if the connection goes."""
    query = parse_qs(urlsplit(connection.request.path).query, keep_blank_values=True)
    has_terminal, loop = "tty" in query, asyncio.get_running_loop()
    command = connection.task.entering(query["command"], has_terminal)
    if has_terminal:
        master, inner = connection.task.open_terminal()
        process = subprocess.Popen(command, stdin=inner, stdout=inner, stderr=inner)
        os.close(inner)
        stdin, outputs = os.fdopen(os.dup(master), "wb", 0), [os.fdopen(master, "rb", 0)]
    else:
        process = subprocess.Popen(command, 0, stdin=-1, stdout=-1, stderr=-1)
        stdin, outputs = process.stdin, [process.stdout, process.stderr]

    def in_thread(function, *arguments):
        done = loop.create_future()

        def run():
            with suppress(OSError):
                function(*arguments)
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(lambda: done.done() or done.set_result(None))

        threading.Thread(target=run, daemon=True).start()
        return done

    def pass_output(stream, file):
        while block := file.read(2**15):
            with suppress(ConnectionClosed):
                asyncio.run_coroutine_threadsafe(connection.send(stream + block), loop).result()

    async def pass_input():
        with stdin, suppress(ConnectionClosed):
            async for frame in connection:
                if frame[0] == 0:
                    await in_thread(stdin.write, frame[1:])
                elif frame[0] == 4:
                    size = json.loads(frame[1:])
                    termios.tcsetwinsize(stdin, (size["Height"], size["Width"]))
                elif frame == b"\xff\0":
                    stdin.close()

    passing_input = asyncio.create_task(pass_input())
    streams = zip((b"\1", b"\2"), outputs, strict=False)
    await asyncio.gather(in_thread(process.wait), *(in_thread(pass_output, *s) for s in streams))
    passing_input.cancel()
    for file in outputs:
        file.close()
    code = process.returncode if process.returncode >= 0 else 128 - process.returncode
    failure = {"causes": [{"reason": "ExitCode", "message": str(code)}]}
    status = {"status": "Failure", "details": failure, "message": "failed"}
    with suppress(ConnectionClosed):
        await connection.send(
            b"\3" + json.dumps(status if code else {"status": "Success"}).encode()
        )
