"""Measurements beside a peer. docs/benchmarks.md has their commands and figures."""
