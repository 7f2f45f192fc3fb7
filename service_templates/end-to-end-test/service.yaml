description: Runs a small job through the REST API at intervals, and checks its output.
prerequisite: [rest-server]
template-list: [end-to-end-test.yaml.j2]
images: [platform]
result-config-map: end-to-end-test-result
