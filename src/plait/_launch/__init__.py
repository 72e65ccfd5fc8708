"""Starts a job's processes. It imports the runtime, never the reverse."""
