# Goes to every machine, so it has none of the platform's libraries.
extends: python
debian-packages: [nftables]
paictl-packages: [pai_platform]
command: [python3, -m, pai_platform.firewall]
