"""Why a model errs: curves, bias and variance, and a diagnosis of its history."""
