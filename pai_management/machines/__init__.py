"""Growing and shrinking a running cluster, and keeping its data whole meanwhile."""
