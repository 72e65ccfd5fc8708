"""The operators of graph mode. Each implements `interface.Operator`, as a user's does."""
