protocolVersion: 2
name: {{ name }}
type: job

prerequisites:
  - name: python
    type: dockerimage
    uri: paictl/python:bundled

taskRoles:
  server:
    instances: 1
    dockerImage: python
    resourcePerInstance:
      cpu: 1
      memoryMB: 128
      gpu: 0
    commands:
      - mkdir site && cd site && echo "Hello from the server" > greeting
      - exec python3 -u -m http.server "$PAI_PORT_LIST_server_0_http"
  # The job succeeds once both workers have, and that ends the server too.
  worker:
    instances: 2
    dockerImage: python
    resourcePerInstance:
      cpu: 1
      memoryMB: 128
      gpu: 0
    commands:
      - address="http://$PAI_HOST_IP_server_0:$PAI_PORT_LIST_server_0_http/greeting"
      - until /pai/runtime/busybox wget -qO- "$address"; do sleep 1; done
