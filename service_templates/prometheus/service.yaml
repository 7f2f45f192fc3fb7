description: Keeps the metrics of machines, cards and jobs, and raises the alerts.
prerequisite: [cluster-configuration]
groups: [monitoring]
dispensable: true
template-list: [prometheus.yaml.j2]
images: [prometheus]
data:
  holds: the history of the metrics
  owner: 65527
# Less than the usual, so that the images that jobs wait for are sent first.
ready-within-seconds: 170
