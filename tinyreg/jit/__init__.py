"""Compiles kernels with Numba, keeps them on disk, and calls them by address."""
