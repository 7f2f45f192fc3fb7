description: Measures each machine's cores, memory, disks and network, and passes on its cards' load.
prerequisite: [cluster-configuration]
groups: [monitoring]
dispensable: true
template-list: [node-exporter.yaml.j2]
placement: all
images: [node-exporter]
ready-within-seconds: 170
