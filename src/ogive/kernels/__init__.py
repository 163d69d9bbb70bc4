"""Numba functions on arrays and scalars, and the thread pool that runs them over row ranges."""
