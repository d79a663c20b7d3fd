"""Losses, optimizers, regularizers and the bookkeeping of `fit`."""
