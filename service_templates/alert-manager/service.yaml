description: Sends the alerts by mail and to a webhook.
prerequisite: [cluster-configuration]
groups: [monitoring]
dispensable: true
template-list: [alert-manager.yaml.j2]
images: [alert-manager]
data:
  holds: the silences, and which alerts were sent
  owner: 65525
ready-within-seconds: 170
