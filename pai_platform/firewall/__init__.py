"""The jobs' firewall: an agent on each machine that keeps nftables rules in step with the pods.

It runs on every machine, so it uses only the standard library, and its image stays small.
"""
