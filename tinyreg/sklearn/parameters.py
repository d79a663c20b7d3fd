"""The values that the estimators' parameters may take."""

import math
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer_names

from tinyreg.regularizers import Regularizer
from tinyreg.sklearn.plans import ACTIVATIONS, SOLVERS

_KINDS: dict[str, Callable[[Any], bool]] = {
    "a bool": lambda x: isinstance(x, bool | np.bool_),
    "an int": lambda x: isinstance(x, Integral),
    "an int above 0": lambda x: isinstance(x, Integral) and int(x) > 0,
    "an int above 1": lambda x: isinstance(x, Integral) and int(x) > 1,
    "a number from 0": lambda x: isinstance(x, Real) and 0 <= float(x) < math.inf,
    "a number above 0": lambda x: isinstance(x, Real) and 0 < float(x) < math.inf,
    "a number between 0 and 1": lambda x: isinstance(x, Real) and 0 < float(x) < 1,
    "a list": lambda x: isinstance(x, Iterable) and not isinstance(x, str),
    "a recipe": lambda x: isinstance(x, list | tuple | Regularizer),
    "a splitter": lambda x: hasattr(x, "get_n_splits"),
    "a dict": lambda x: isinstance(x, Mapping),
    "a function": callable,
    "a scorer's name": lambda x: isinstance(x, str) and x in get_scorer_names(),
    "None": lambda x: x is None,
}
# Each choice is one of those kinds, or else a string that stands for itself.
_CHOICES = {
    "hidden_layer_sizes": ("auto", "an int above 0", "a list"),
    "activation": ("auto", *ACTIVATIONS),
    "regularizers": ("None", "search", "a recipe"),
    "cv": ("auto", "None", "an int above 1", "a splitter", "a list"),
    "n_candidates": ("auto", "an int above 0"),
    "encode": ("auto", "a bool"),
    "solver": (*SOLVERS,),
    "alpha": ("a number from 0",),
    "batch_size": ("auto", "an int above 0"),
    "learning_rate": ("cosine", "constant"),
    "learning_rate_init": ("auto", "a number above 0"),
    "max_iter": ("auto", "an int above 0"),
    "early_stopping": ("a bool",),
    "validation_fraction": ("a number between 0 and 1",),
    "n_iter_no_change": ("an int above 0",),
    "scoring": ("None", "a scorer's name", "a function"),
    "select_features": ("a bool",),
    "class_weight": ("None", "balanced", "a dict", "a list"),
    "loss": ("squared_error", "poisson", "quantile"),
    "quantile": ("None", "a number between 0 and 1"),
    "n_jobs": ("None", "an int"),
    "verbose": ("a bool", "an int"),
}


def check_parameters(estimator: Any) -> None:
    """Raise for the first parameter that is none of its choices, or that another rules out."""
    for name in filter(vars(estimator).__contains__, _CHOICES):
        value, choices = getattr(estimator, name), _CHOICES[name]
        if not any(_fits(value, choice) for choice in choices):
            allowed = " or ".join(c if c in _KINDS else repr(c) for c in choices)
            raise ValueError(
                f"The {name!r} parameter of {type(estimator).__name__} must be {allowed}, "
                f"not {value!r}"
            )
    searches = estimator.regularizers == "search"
    if estimator.n_candidates != "auto" and not searches:
        raise ValueError('n_candidates belongs to a search: pass regularizers="search"')
    choosers = {
        "a search": searches,
        "scoring": estimator.scoring,
        "select_features": estimator.select_features,
    }
    for name, is_on in choosers.items():
        if is_on and estimator.cv is None:
            raise ValueError(f"{name} compares networks on held-out rows: pass cv=5, not None")
    if getattr(estimator, "quantile", None) and estimator.loss != "quantile":
        raise ValueError(f'quantile has no effect on {estimator.loss}: pass loss="quantile"')


def _fits(value: Any, choice: str) -> bool:
    return _KINDS[choice](value) if choice in _KINDS else isinstance(value, str) and value == choice
