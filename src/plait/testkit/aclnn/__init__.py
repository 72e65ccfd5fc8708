"""The backend for operators in a C library with the two-phase convention."""
