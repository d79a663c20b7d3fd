"""Networks as scikit-learn estimators. `import tinyreg` does not load this package."""

from tinyreg.sklearn.estimators import MLPClassifier, MLPRegressor

__all__ = ["MLPClassifier", "MLPRegressor"]
