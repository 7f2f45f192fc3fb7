description: Homes and data sets, mounted on every machine.
prerequisite: [cluster-configuration]
template-list: [engine.yaml.j2, mount.yaml.j2]
placement: all
images: [storage]
ready-within-seconds: 240
data:
  holds: the homes and data sets that are kept on this machine
