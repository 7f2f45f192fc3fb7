description: The history and logs of finished MapReduce jobs.
optional: true
groups: [hadoop, yarn]
prerequisite: [hadoop-data-node]
template-list: [jobhistory.yaml.j2]
images: [hadoop]
ready-within-seconds: 300
