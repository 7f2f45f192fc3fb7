optional: true
extends: python
debian-packages:
  - libstdc++6  # gRPC counts on it.
python-requirements: device-plugin.requirements.txt
paictl-packages: [pai_platform, pai_formats]
# The plugin starts programs, but no child of it goes on using gRPC.
environment: {GRPC_ENABLE_FORK_SUPPORT: "0"}
command: [python3, -m, pai_platform.device_plugin]
