description: The contents of HDFS's files.
optional: true
groups: [hadoop, hdfs]
prerequisite: [hadoop-name-node]
template-list: [data-node.yaml.j2]
placement: workers
images: [hadoop]
ready-within-seconds: 300
data:
  holds: the blocks of HDFS's files
  owner: 65528
