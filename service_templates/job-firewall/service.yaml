description: Keeps each job's network to itself, and guards Hadoop's and Spark's ports.
prerequisite: [cluster-configuration]
template-list: [permissions.yaml.j2, job-firewall.yaml.j2]
placement: all
images: [firewall]
result-config-map: job-firewall-result
