# Copy this to quick-start.yaml, fill it in, and run:
#   paictl up -i quick-start.yaml -o /cluster-configuration
# docs/configuration.md describes every key.

# Addresses, host names or ranges. The first is the master; a lone machine also takes jobs.
machines:
  - <ip-of-master>
  - <ip-of-worker>
# - 10.0.0.10-20
# - host: gpu-7             # A machine may have ssh-* keys of its own.
#   ssh-port: 2222
#   address: 10.0.0.27      # The address that the other machines use, if it has several.

# An account with sudo on every machine. Leave out what ~/.ssh/config, a key or an agent provides.
ssh-username: <username>
ssh-password: <password>
#ssh-keyfile-path: ~/.ssh/id_ed25519
#ssh-port: 22
#ssh-jump-host: me@gateway.example.com:22

# With three, Kubernetes survives the loss of one. They are the first of the machines.
#masters: 3

# Let the master take jobs too.
#master-takes-jobs: true

# Neither range may overlap a network that the machines use.
#service-cluster-ip-range: 10.254.0.0/16
#pod-ip-range: 10.244.0.0/16

# Where the master keeps the database, logs and uploaded code.
#data-path: /datastorage
