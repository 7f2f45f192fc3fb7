description: "The gateway: the portal and the REST API behind one port."
prerequisite: [cluster-configuration]
template-list: [pylon.yaml.j2]
images: [nginx]
