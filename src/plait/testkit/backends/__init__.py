"""Backends: the ways in which a node runs a case."""
