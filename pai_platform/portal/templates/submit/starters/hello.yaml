protocolVersion: 2
name: {{ name }}
type: job

prerequisites:
  - name: python
    type: dockerimage
    uri: paictl/python:bundled  # Every machine has this image.

taskRoles:
  worker:
    instances: 1
    dockerImage: python
    resourcePerInstance:
      cpu: 1
      memoryMB: 128
      gpu: 0
    commands:
      - python3 -c 'import platform; print("Hello from Python", platform.python_version())'
      - for step in 1 2 3 4 5; do echo "Step $step of 5"; sleep 1; done
