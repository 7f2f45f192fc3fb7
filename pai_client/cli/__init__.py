"""The `pai` command, and the pieces of it that `paictl` shares."""
