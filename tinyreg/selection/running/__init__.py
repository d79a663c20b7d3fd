"""Training candidates on folds, on threads, processes or a cluster."""
