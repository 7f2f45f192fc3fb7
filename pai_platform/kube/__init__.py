"""Talking to Kubernetes from a pod."""
