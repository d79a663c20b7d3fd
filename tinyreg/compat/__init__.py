"""What lets a PyTorch script run unedited."""
