description: The web portal.
prerequisite: [rest-server]
template-list: [webportal.yaml.j2]
images: [platform]
