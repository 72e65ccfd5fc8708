"""A run of a job: its session, journal and shrinking, and the driver that commands call."""
