description: "For admins: Kubernetes' nodes, pods and logs, the services' health, and a map of it all."
# Not the REST server or the database: it is needed most when they are down.
prerequisite: [cluster-configuration]
dispensable: true
template-list: [permissions.yaml.j2, k8s-dashboard.yaml.j2]
images: [platform]
