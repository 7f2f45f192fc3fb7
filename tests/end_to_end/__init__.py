"""Tests that share one three-machine lab with the whole platform on it."""
