"""Products, factorizations and distances."""
