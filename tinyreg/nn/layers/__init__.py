"""Modules over the functions of `nn.functional`, a family to a file."""
