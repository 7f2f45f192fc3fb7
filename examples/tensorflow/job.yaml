# One parameter server and two workers. The platform describes them to TensorFlow in TF_CONFIG.
#   pai job submit examples/tensorflow/job.yaml --code examples/tensorflow --follow
protocolVersion: 2
name: tensorflow
type: job

prerequisites:
  - name: tensorflow
    type: dockerimage
    uri: pai.internal/tensorflow

taskRoles:
  ps:
    instances: 1
    dockerImage: tensorflow
    resourcePerInstance: {cpu: 1, memoryMB: 1024, gpu: 0}
    commands: [python run.py]
    # Only the workers say when the job has succeeded. That ends a parameter server that still runs.
    completion: {minSucceededInstances: -1}
  worker:
    instances: 2
    dockerImage: tensorflow
    resourcePerInstance: {cpu: 1, memoryMB: 1024, gpu: 0}
    commands: [python run.py]

extras:
  paictl:
    env: {TF_CPP_MIN_LOG_LEVEL: 1}  # Only TensorFlow's warnings and errors.
