"""Where PyTorch scripts look for collation."""
