description: Namespaces, secrets, priorities and the jobs' runtime volume.
template-list: [cluster.yaml.j2, job-runtime.yaml.j2, registry-logins.yaml.j2]
