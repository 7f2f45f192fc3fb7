"""A real sshd with the bundle's own containerd behind it, which only stores images."""

from contextlib import contextmanager

from pai_management.bundle import INVENTORY_SCRIPT, parse_inventory, send_files
from pai_management.machine_paths import (
    BIN,
    CONTAINERD_ROOT,
    CONTAINERD_RUN,
    CONTAINERD_SOCKET,
    CTR,
)
from pai_management.progress import Progress
from tests.support.ssh_logins import connected
from tests.support.sshd import User, running_sshd, wait_until

OWN_DISKS = "mount -t tmpfs -o mode=755 tmpfs /opt; mount -t tmpfs -o mode=755 tmpfs /var/lib"
# As nobody, in namespaces of its own, and without the plugin that would run pods.
START_CONTAINERD = f"""
install -d -o nobody {CONTAINERD_ROOT} {CONTAINERD_RUN} /run/containerd
printf 'version = 2\\ndisabled_plugins = ["io.containerd.grpc.v1.cri"]\\n' >/run/containerd.toml
setpriv --reuid=nobody --regid=nogroup --clear-groups unshare --map-root-user --mount --net \\
  {BIN}/containerd --config /run/containerd.toml --root {CONTAINERD_ROOT} \\
  --state {CONTAINERD_RUN} --address {CONTAINERD_SOCKET} >/run/containerd.log 2>&1 &
"""


@contextmanager
def sshd_with_containerd(bundle):
    with running_sshd(User("admin"), setup=OWN_DISKS) as server:
        with connected(server.login("admin")) as connection:
            bare = parse_inventory(connection.run(INVENTORY_SCRIPT).stdout)
            assert bare.missing_files(bundle.files) == list(bundle.files)
            wanted = [f for f in bundle.files if f.destination.endswith(("/containerd", "/ctr"))]
            send_files(connection, wanted, Progress())
            server.inside(START_CONTAINERD)
            wait_until(lambda: connection.run(f"{CTR} version", check=False).exit_code == 0)
        yield server
