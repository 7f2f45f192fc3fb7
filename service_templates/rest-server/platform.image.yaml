# Runs the REST server, the scheduler, the portal and the end-to-end test.
extends: python
debian-packages:
  - iptables
  - libstdc++6  # Wheels may count on it.
python-requirements: platform.requirements.txt
paictl-packages: [pai_platform, pai_client, pai_formats]
users: {pai: 65532}
environment: {PYTHONUNBUFFERED: "1"}
command: [python3, -m, pai_platform]
