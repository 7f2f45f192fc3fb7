protocolVersion: 2
name: {{ name }}
type: job

prerequisites:
  - name: python
    type: dockerimage
    uri: paictl/python:bundled

taskRoles:
  worker:
    instances: 1
    dockerImage: python
    resourcePerInstance:
      cpu: 1
      memoryMB: 128
      gpu: 0
    commands:
      - mkdir -p "$PAI_HOME/results"
      - seq "$COUNT" > "$PAI_HOME/results/$PAI_JOB_NAME.txt"
      - echo "Wrote results/$PAI_JOB_NAME.txt in your home. See it under Files."

extras:
  paictl:
    env:
      COUNT: 10
