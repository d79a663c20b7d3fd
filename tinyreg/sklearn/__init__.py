"""Networks as scikit-learn estimators. `import tinyreg` does not load this package."""

import sys

from tinyreg.serialization import homes, old_pickles
from tinyreg.sklearn.columns import Numbers, Scale, Style, Terms
from tinyreg.sklearn.encoding import Encoder, Unencoded
from tinyreg.sklearn.ensemble import Ensemble, Member
from tinyreg.sklearn.estimators import MLPClassifier, MLPRegressor
from tinyreg.sklearn.plans import Gates, Plan

__all__ = ["MLPClassifier", "MLPRegressor"]

# Pickles find the inner classes above by their names here, so none may go.
homes.publish(sys.modules[__name__])
old_pickles.answer_for_old_paths()
