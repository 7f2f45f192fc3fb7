description: Runs YARN's applications in a slice of each worker.
optional: true
groups: [hadoop, yarn]
prerequisite: [hadoop-data-node, hadoop-resource-manager]
template-list: [node-manager.yaml.j2]
placement: workers
images: [hadoop]
ready-within-seconds: 300
data:
  holds: temporary files of YARN's applications
  owner: 65528
