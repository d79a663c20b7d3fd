"""Numba loops over arrays. They know nothing of tensors, and are called through `tape.run`."""
