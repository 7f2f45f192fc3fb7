description: HDFS's index of files.
optional: true
groups: [hadoop, hdfs]
prerequisite: [job-firewall]
template-list: [name-node.yaml.j2]
images: [hadoop]
ready-within-seconds: 300
data:
  holds: HDFS's index, without which all its files are lost
  owner: 65528
