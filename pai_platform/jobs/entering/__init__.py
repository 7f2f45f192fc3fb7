"""Reaching into a running task: a command, a port, or SSH.

All three are Kubernetes' exec of the task's busybox. So the image needs nothing, the task opens no
port to the network, and the REST server needs that one permission.
"""
