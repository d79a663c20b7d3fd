"""Scoring and calibrating held-out outputs, and the uncertainty of the scores."""
