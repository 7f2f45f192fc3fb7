description: Spark standalone, with a worker on each machine that takes jobs.
optional: true
prerequisite: [job-firewall, registry, pylon, rest-server]  # The last three serve its image.
template-list: [settings.yaml.j2, master.yaml.j2, workers.yaml.j2]
placement: all
ready-within-seconds: 900  # Each machine pulls a gigabyte at first.
