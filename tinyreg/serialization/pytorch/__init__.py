"""PyTorch's files: a pickle of the value, and the tensors' memory beside it."""
