"""Traces: the files in which ranks record their calls, and what `plait trace` makes of them."""
