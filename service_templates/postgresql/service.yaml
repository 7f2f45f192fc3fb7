description: The platform's database.
prerequisite: [cluster-configuration]
template-list: [postgresql.yaml.j2]
images: [postgresql]
data:
  holds: every user and the whole job history
  owner: 65531
