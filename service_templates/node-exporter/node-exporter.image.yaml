debian-packages: [prometheus-node-exporter]
without: [adduser, systemd-sysv]
users: {exporter: 65526}
command: [prometheus-node-exporter]
