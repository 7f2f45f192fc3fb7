description: The REST API, and the scheduler that runs the jobs.
prerequisite: [postgresql]
template-list: [permissions.yaml.j2, rest-server.yaml.j2]
images: [platform]
job-images: [python]
data:
  holds: the jobs' logs and uploaded code
  owner: 65532
