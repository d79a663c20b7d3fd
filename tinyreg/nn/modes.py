"""Switching a model to evaluation for a while."""

import contextlib
from collections.abc import Iterator

from tinyreg.autograd import no_grad
from tinyreg.nn.module import Module


@contextlib.contextmanager
def evaluation_mode(model: Module) -> Iterator[None]:
    """Evaluation mode without a graph. Each layer's own mode comes back afterwards."""
    modes = [(module, module.training) for module in model.modules()]
    try:
        model.eval()
        with no_grad():
            yield
    finally:
        for module, training in modes:
            vars(module)["training"] = training
