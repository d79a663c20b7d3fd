"""Switching a model to evaluation for a while."""

from tinyreg.autograd.modes import mode
from tinyreg.nn.module import Module


class evaluation_mode:
    """Evaluation mode without a graph. Each layer's own mode comes back afterwards."""

    def __init__(self, model: Module) -> None:
        self.model = model

    def __enter__(self) -> None:
        self.enabled = mode.enabled
        self.modes = {module: module.training for module in self.model.modules()}
        try:
            self.model.eval()
        except BaseException:
            self.__exit__()
            raise
        mode.enabled = False

    def __exit__(self, *exception: object) -> None:
        mode.enabled = self.enabled
        for module, training in self.modes.items():
            module.__dict__["training"] = training
