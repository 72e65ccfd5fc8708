"""What is behind `plait.MPI`. The work of every call is in csrc/python/mpi."""
