description: Grafana, with dashboards of the machines, cards and jobs. Needs the upstream source.
prerequisite: [prometheus]
optional: true
template-list: [grafana.yaml.j2]
images: [grafana]
data:
  holds: Grafana's users, and the dashboards that they made
  owner: 472
