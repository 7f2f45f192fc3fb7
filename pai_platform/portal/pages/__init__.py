"""One module for each part of the portal. Each has a `router`."""
