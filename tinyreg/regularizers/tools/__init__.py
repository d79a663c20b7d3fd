"""Functions that test, convert and sample regularizers."""
