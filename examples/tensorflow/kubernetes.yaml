# The same three tasks with no platform: kubectl apply -f examples/tensorflow/kubernetes.yaml

# Gives each pod a name of the form JOB-INDEX.tensorflow.
apiVersion: v1
kind: Service
metadata:
  name: tensorflow
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: tensorflow}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: tensorflow
data:
  CLUSTER: |
    {"ps": ["tensorflow-ps-0.tensorflow:2222"],
     "worker": ["tensorflow-worker-0.tensorflow:2222", "tensorflow-worker-1.tensorflow:2222"]}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: tensorflow-ps
spec:
  completionMode: Indexed
  completions: 1
  backoffLimit: 0
  template:
    metadata:
      labels: {app: tensorflow}
    spec:
      subdomain: tensorflow
      restartPolicy: Never
      containers:
        - name: tensorflow
          image: pai.internal/tensorflow-example
          resources:
            limits: {cpu: 1, memory: 1Gi}
          envFrom:
            - configMapRef: {name: tensorflow}
          env:
            - name: PAI_MACHINE
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: TF_CONFIG
              value: '{"cluster": $(CLUSTER), "task": {"type": "ps", "index": 0}}'
---
apiVersion: batch/v1
kind: Job
metadata:
  name: tensorflow-worker
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 0  # One worker's failure ends the other, and so the parameter server.
  template:
    metadata:
      labels: {app: tensorflow}
    spec:
      subdomain: tensorflow
      restartPolicy: Never
      affinity:
        podAntiAffinity:  # Each worker on a machine of its own.
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {batch.kubernetes.io/job-name: tensorflow-worker}
      containers:
        - name: tensorflow
          image: pai.internal/tensorflow-example
          resources:
            limits: {cpu: 1, memory: 1Gi}
          envFrom:
            - configMapRef: {name: tensorflow}
          env:
            - name: PAI_MACHINE
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: INDEX
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
            - name: TF_CONFIG
              value: '{"cluster": $(CLUSTER), "task": {"type": "worker", "index": $(INDEX)}}'
