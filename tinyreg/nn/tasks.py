"""What kind of problem a loss stands for."""

import functools
import inspect
from typing import Any, Literal

from tinyreg.reach import is_ours

Task = Literal["classes", "logits", "probabilities", "regression"]

_NAMES: dict[Task, str] = {
    "classes": "CrossEntropyLoss cross_entropy NLLLoss nll_loss MultiMarginLoss multi_margin_loss",
    "logits": "BCEWithLogitsLoss binary_cross_entropy_with_logits",
    "probabilities": "BCELoss binary_cross_entropy",
    "regression": "MSELoss mse_loss L1Loss l1_loss SmoothL1Loss smooth_l1_loss "
    "HuberLoss huber_loss PoissonNLLLoss poisson_nll_loss",
}
_TASKS = {name: task for task, names in _NAMES.items() for name in names.split()}


def task_of(loss: Any) -> Task | None:
    """The task of a built-in loss, as a module, subclass, function or wrapper. None for others."""
    if isinstance(loss, functools.partial):
        return task_of(loss.func)
    for candidate in (inspect.unwrap(loss), *type(loss).__mro__):
        if (task := _TASKS.get(getattr(candidate, "__name__", ""))) and is_ours(candidate):
            return task
    return None


def option_of(loss: Any, name: str, default: Any = None) -> Any:
    """A setting of a loss module, or a keyword of a partial."""
    if isinstance(loss, functools.partial):
        return loss.keywords.get(name, default)
    return getattr(loss, name, default)
