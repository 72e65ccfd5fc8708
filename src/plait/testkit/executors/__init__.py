"""Executors, which turn a case into a call, and the operators that a case file may name."""
