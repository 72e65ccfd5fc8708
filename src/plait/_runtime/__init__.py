"""The runtime: ranks that have met, and the calls they make."""
