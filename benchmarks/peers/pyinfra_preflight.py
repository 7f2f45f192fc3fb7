"""A pyinfra deploy that reads about what paictl reads, and checks the main things."""

from pyinfra import host
from pyinfra.facts import files, hardware, server

system = host.get_fact(server.LinuxDistribution)
devices = host.get_fact(hardware.NetworkDevices)
for fact in (server.Hostname, server.Date, hardware.BlockDevices):
    host.get_fact(fact)
host.get_fact(server.Command, "ss -Hlntup; cat /etc/machine-id /etc/resolv.conf /proc/swaps")

assert system["name"] in ("Debian", "Ubuntu")
assert host.get_fact(server.Arch) in ("x86_64", "aarch64")
assert host.get_fact(hardware.Cpus) >= 2
assert host.get_fact(hardware.Memory) >= 2560
assert host.name in str(devices)
assert host.get_fact(server.Which, "ip")
assert not host.get_fact(files.File, "/etc/kubernetes/kubelet.conf")
