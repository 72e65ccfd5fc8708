"""What runs inside the ranks of a benchmark, the same for every library.

An MPI's environment has no Plait, so this package is imported there by itself, as `worker`. Its
modules import each other relatively, and need only NumPy and the library that they time.
"""
