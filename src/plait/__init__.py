"""Collective communication for CPU processes, with every schedule proved before it runs."""
