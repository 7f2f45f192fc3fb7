debian-packages: [prometheus-alertmanager]
without: [adduser, systemd-sysv, /usr/bin/amtool]
users: {alerts: 65525}
command: [prometheus-alertmanager]
