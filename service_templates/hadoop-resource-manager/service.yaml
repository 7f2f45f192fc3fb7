description: YARN's scheduler.
optional: true
groups: [hadoop, yarn]
prerequisite: [hadoop-name-node]
template-list: [resource-manager.yaml.j2]
images: [hadoop]
ready-within-seconds: 300
