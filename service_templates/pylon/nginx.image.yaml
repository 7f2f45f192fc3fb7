debian-packages: [nginx]
without: [iproute2]  # Only Debian's installation script uses it.
command: [nginx, -g, "daemon off;"]
