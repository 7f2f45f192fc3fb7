description: Users' images, and caches of other registries.
prerequisite: [cluster-configuration]
template-list: [registry.yaml.j2]
images: [registry]
data:
  holds: every image that was pushed
  owner: 65529
