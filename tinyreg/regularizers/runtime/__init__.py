"""What runs a recipe. Start reading at `attachment.py`."""
