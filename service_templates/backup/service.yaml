description: Backs the cluster up on a schedule, to another machine or to S3.
optional: true
prerequisite: [postgresql]
template-list: [backup.yaml.j2]
images: [platform]
result-config-map: backup-result
