"""Dividing rows into folds, for studies and for the estimators."""
