"""What outlasts a failed communicator: the agreement of its survivors, and the way in for newcomers."""
