"""Finds out why a wait cannot end, and puts that into words."""
