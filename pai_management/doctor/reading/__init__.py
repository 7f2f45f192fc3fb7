"""Looking at the cluster. Nothing here judges what it sees, or changes it."""
