"""Making, converting and printing tensors, and their dtypes and gradients."""
