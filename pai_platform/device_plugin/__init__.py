"""Hands a machine's NVIDIA cards to kubelet, each agent's under a resource of its own."""
