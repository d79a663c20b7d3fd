"""Tensor operations for which NumPy is slow, or which a replay could not call in NumPy."""
