description: Gives GPU machines a driver, and offers their cards to jobs.
prerequisite: [cluster-configuration]
template-list: [permissions.yaml.j2, nvidia.yaml.j2, amd.yaml.j2]
placement: nvidia
images: [device-plugin]
