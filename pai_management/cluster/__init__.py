"""Puts Kubernetes on the machines and takes it off: facts, checks, and one file per step."""
