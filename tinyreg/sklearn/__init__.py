"""Networks as scikit-learn estimators. `import tinyreg` does not load this package."""

import sys

from tinyreg.serialization import homes, old_pickles
from tinyreg.sklearn.classifier import MLPClassifier
from tinyreg.sklearn.encoding import PlainEncoder, Style, TableEncoder, TargetMeans
from tinyreg.sklearn.ensemble import Ensemble, Member
from tinyreg.sklearn.intervals import Intervals
from tinyreg.sklearn.migrations import Encoder, Numbers, Scale, Terms, Unencoded
from tinyreg.sklearn.objectives import Classes, Counts, Labels, Means, Quantiles
from tinyreg.sklearn.plans import Gates, Plan
from tinyreg.sklearn.reading import Categories, Schema, Words
from tinyreg.sklearn.regressor import MLPRegressor

__all__ = ["MLPClassifier", "MLPRegressor"]

# Pickles find the inner classes above by their names here, so none may go.
homes.publish(sys.modules[__name__])
old_pickles.answer_for_old_paths()
