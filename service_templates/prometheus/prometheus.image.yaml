debian-packages: [prometheus]
without: [adduser, promtool, /usr/share/javascript/moment-timezone/data/unpacked]
users: {prometheus: 65527}
command: [prometheus]
