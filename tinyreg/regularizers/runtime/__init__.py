"""What runs a recipe. `runner.py` has the order of a step, and `attachment.py` its events."""
