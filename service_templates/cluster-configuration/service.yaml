description: Namespaces, secrets, priorities and the jobs' volumes.
template-list: [cluster.yaml.j2, job-runtime.yaml.j2, job-volumes.yaml.j2, registry-logins.yaml.j2]
