"""Reading saved images, and talking to the cluster's registry. `pai` and `paictl` share this."""
