"""Many hosts that are no more than an sshd, each in namespaces of its own.

They hang on one bridge, and the dev-box on one link to it, which can be slowed or delayed. All of
it, the dev-box too, is cut off from this machine's network, and ends with the first process.
"""

import json
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from ipaddress import IPv4Network
from pathlib import Path

from benchmarks.timing import PAICTL, Usage, timed
from tests.support.sshd import Sshd, User, running_sshd, wait_until

USER = "admin"
_NETWORK = IPv4Network("198.18.0.0/22")
_PORT = 22
# As text, because the namespaces hide /home and /root.
_DELAY_LINE = shlex.quote(Path(__file__).with_name("delay_line.py").read_text())

_SWITCH = """
ip netns add switch
ip -n switch link add name bridge up type bridge mcast_snooping 0
"""
_PLAIN_LINK = "ip link add name uplink type veth peer name dev-box netns switch"
_DELAYED_LINK = """
/usr/bin/python3 -c {program} uplink dev-box {seconds} &
until ip link set dev-box netns switch 2>/dev/null; do sleep 0.1; done
"""
_DEV_BOX = f"""
ip -n switch link set dev-box master bridge up
ip address add {_NETWORK[1]}/{_NETWORK.prefixlen} dev uplink
ip link set uplink up
"""
_HOST = f"""
ip netns add {{name}}
ip -n switch link add name {{name}} master bridge up type veth peer name eth0 netns {{name}}
mkdir -p {{disk}}/opt {{disk}}/lib/sudo
printf '%032x\\n' {{number}} >{{disk}}/machine-id
echo '{{address}} {{name}}' >>/etc/hosts
nsenter --net=/run/netns/{{name}} unshare --uts --pid --fork --mount-proc sh -ec '
    echo {{name}} >/proc/sys/kernel/hostname
    echo 1 >/proc/sys/net/ipv6/conf/eth0/disable_ipv6
    ip address add {{address}}/{_NETWORK.prefixlen} dev eth0
    ip link set eth0 up
    ip link set lo up
    mount --bind {{disk}}/opt /opt
    mount --bind {{disk}}/lib /var/lib
    mount --bind {{disk}}/machine-id /etc/machine-id
    mount -t tmpfs -o mode=755 tmpfs /run
    mkdir -p /run/sshd /run/systemd/system
    /usr/sbin/sshd -D -f "$0/host_config" -E {{disk}}/log & wait' "$folder" &
until grep -qs listening {{disk}}/log; do sleep 0.01; done
"""
_SHARED = f"""
touch /etc/machine-id
sed 's/ListenAddress.*/ListenAddress 0.0.0.0:{_PORT}/' "$folder/sshd_config" >"$folder/host_config"
"""


@dataclass(frozen=True)
class Hosts:
    addresses: list[str]
    folder: Path
    server: Sshd

    @property
    def known_hosts(self) -> Path:
        return self.folder / "known_hosts"

    def on_dev_box(self, *command: str | Path, variables: dict[str, str] | None = None) -> Usage:
        return timed(
            "nsenter", f"--target={self.server.pid}", "--net", *command, variables=variables
        )

    def configuration(self, count: int) -> Path:
        """A configuration folder for the first few hosts."""
        folder, quick_start = self.folder / f"{count}-machines", self.folder / "quick-start.yaml"
        settings = {
            "machines": self.addresses[:count],
            "ssh-username": USER,
            "ssh-keyfile-path": str(self.server.key_file),
            "ssh-known-hosts": str(self.known_hosts),
        }
        quick_start.write_text(json.dumps(settings))
        self.on_dev_box(*PAICTL, "config", "generate", "-i", quick_start, "-o", folder)
        return folder

    def bytes_sent_by_dev_box(self) -> int:
        links = json.loads(
            self.on_dev_box("ip", "-json", "-stats", "link", "show", "uplink").output
        )
        return int(links[0]["stats64"]["tx"]["bytes"])

    def erase_disks(self) -> None:
        for disk in self.folder.glob("host-*"):
            timed("rm", "-rf", disk / "opt/paictl", disk / "lib/paictl")


@contextmanager
def running_hosts(count: int, *, delay_ms: int = 0, megabits: int = 0) -> Iterator[Hosts]:
    """`delay_ms` is added to each round trip. `megabits` a second is what the dev-box can send."""
    addresses = [str(_NETWORK[number + 1]) for number in range(1, count + 1)]
    with tempfile.TemporaryDirectory(prefix="hosts-") as name:
        folder = Path(name)
        delayed = _DELAYED_LINK.format(program=_DELAY_LINE, seconds=delay_ms / 2e3)
        script = [_SHARED, _SWITCH, delayed if delay_ms else _PLAIN_LINK, _DEV_BOX]
        if megabits:
            script += [
                f"tc qdisc add dev uplink root tbf rate {megabits}mbit burst 256k latency 200ms"
            ]
        for number, address in enumerate(addresses, start=1):
            host = f"host-{number}"
            script += [_HOST.format(name=host, number=number, address=address, disk=folder / host)]
        (folder / "setup.sh").write_text("\n".join([*script, f"touch {folder}/ready"]))
        user = User(USER, sudo="ALL=(ALL) NOPASSWD: ALL")
        # In the background, as it takes longer than one sshd is waited for.
        setup = f"ip link set lo up; . {folder}/setup.sh &"
        with running_sshd(user, setup=setup, own_network=True) as server:
            wait_until((folder / "ready").exists, seconds=30 + count)
            yield Hosts(addresses, folder, server)
