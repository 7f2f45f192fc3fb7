# A small image for jobs that need only a shell and Python's standard library.
debian-packages: [python3]
command: [python3]
also-named: [docker.io/paictl/python:bundled]
