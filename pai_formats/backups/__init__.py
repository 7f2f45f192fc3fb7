"""The archive of a cluster's backup, which paictl and the cluster's own schedule both write."""
