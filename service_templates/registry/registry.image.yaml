debian-packages: [docker-registry]
users: {registry: 65529}
command: [docker-registry]
