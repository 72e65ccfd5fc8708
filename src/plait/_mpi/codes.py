"""The numbers by which Python tells the core what it wants; see csrc/python/mpi."""

STANDARD, SYNCHRONOUS, BUFFERED = range(3)  # the modes of a send
USER, COLLECTIVE, CLAIMED = range(3)  # the channels of messages
EQUAL, V, W = range(3)  # the forms of a collective's buffer
