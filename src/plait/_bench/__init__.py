"""Benchmarks: time Plait and its peers in one run, verify their results, and report."""
