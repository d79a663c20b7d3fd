"""Weight averaging as PyTorch scripts write it."""

import copy
import math
from collections.abc import Callable, Iterable
from typing import Any

from tinyreg import _absent, _nested
from tinyreg._arguments import require_choice, require_fraction
from tinyreg._tensor import Tensor
from tinyreg.autograd import no_grad
from tinyreg.nn import Module
from tinyreg.nn.layers.batch_norm import BatchNorm
from tinyreg.ops import public as ops
from tinyreg.optim.lr_scheduler import LRScheduler

__all__ = ["SWALR", "AveragedModel", "get_ema_avg_fn", "get_ema_multi_avg_fn", "update_bn"]

Rule = Callable[..., Any]


def get_ema_avg_fn(decay: float = 0.999) -> Rule:
    """An `avg_fn` for an exponential moving average."""
    require_fraction(decay, "decay")
    return lambda average, new, count: decay * average + (1 - decay) * new


def get_ema_multi_avg_fn(decay: float = 0.999) -> Rule:
    """A `multi_avg_fn` for an exponential moving average."""
    rule = get_ema_avg_fn(decay)
    return lambda averages, news, count: _update_each(rule, averages, news, count)


def _update_each(rule: Rule, averages: list[Tensor], news: list[Tensor], count: Tensor) -> None:
    for average, new in zip(averages, news, strict=True):
        average.copy_(rule(average, new, count))


def _running_mean(average: Tensor, new: Tensor, count: Tensor) -> Tensor:
    return average + (new - average) / (count + 1)


class AveragedModel(Module):
    """A copy of a model that holds the average of the weights shown to `update_parameters`."""

    def __init__(
        self,
        model: Module,
        device: Any = None,
        avg_fn: Rule | None = None,
        multi_avg_fn: Rule | None = None,
        use_buffers: bool = False,
    ) -> None:
        super().__init__()
        if avg_fn and multi_avg_fn:
            raise AssertionError("give avg_fn or multi_avg_fn, not both")
        self.module = copy.deepcopy(model)
        self.register_buffer("n_averaged", ops.tensor(0, device=device))
        self.avg_fn, self.multi_avg_fn, self.use_buffers = avg_fn, multi_avg_fn, use_buffers

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    @no_grad()
    def update_parameters(self, model: Module) -> None:
        """Take the model's weights into the average. Buffers are copied, unless `use_buffers`."""
        own, new = (
            [*m.parameters(), *(m.buffers() if self.use_buffers else ())]
            for m in (self.module, model)
        )
        if self.n_averaged == 0:
            _update_each(lambda average, new, count: new, own, new, self.n_averaged)
        elif self.multi_avg_fn:
            self.multi_avg_fn(own, new, self.n_averaged)
        else:
            _update_each(self.avg_fn or _running_mean, own, new, self.n_averaged)
        if not self.use_buffers:
            for buffer, current in zip(self.module.buffers(), model.buffers(), strict=True):
                buffer.copy_(current)
        self.n_averaged.add_(1)


@no_grad()
def update_bn(loader: Iterable[Any], model: Module, device: Any = None) -> None:
    """Measure the batch norms' running statistics anew, in one pass over the inputs."""
    momenta = {layer: layer.momentum for layer in model.modules() if isinstance(layer, BatchNorm)}
    if not momenta:
        return
    training = model.training
    for layer in momenta:
        layer.reset_running_stats()
        layer.momentum = None
    model.train()
    for batch in loader:
        inputs = batch[0] if isinstance(batch, list | tuple) else batch
        moved = inputs if device is None else _nested.map_leaves(lambda x: x.to(device), inputs)
        _nested.call(model, moved)
    for layer, momentum in momenta.items():
        layer.momentum = momentum
    model.train(training)


class SWALR(LRScheduler):
    """Moves each rate to `swa_lr` over `anneal_epochs` steps, and keeps it there."""

    def __init__(
        self,
        optimizer: Any,
        swa_lr: float | list[float],
        anneal_epochs: int = 10,
        anneal_strategy: str = "cos",
        last_epoch: int = -1,
    ) -> None:
        require_choice(anneal_strategy, "anneal_strategy", ("cos", "linear"))
        if anneal_epochs < 0:
            raise ValueError(f"anneal_epochs cannot be negative: {anneal_epochs}")
        groups = optimizer.param_groups
        rates = swa_lr if isinstance(swa_lr, list | tuple) else [swa_lr] * len(groups)
        for group, rate in zip(groups, rates, strict=True):
            group["swa_lr"] = rate
        self.anneal_epochs, self.anneal_strategy = anneal_epochs, anneal_strategy
        super().__init__(optimizer, last_epoch)

    def _remaining(self, step: int) -> float:
        done = min(max(step / max(self.anneal_epochs, 1), 0), 1)
        return (1 + math.cos(math.pi * done)) / 2 if self.anneal_strategy == "cos" else 1 - done

    def get_lr(self) -> list[float]:
        """Each rate, with its distance to `swa_lr` shrunk by one more step."""
        step = self.last_epoch if self.anneal_epochs else 1
        before = self._remaining(step - 1)
        kept = self._remaining(step) / before if before else 0
        return [g["swa_lr"] + kept * (g["lr"] - g["swa_lr"]) for g in self.optimizer.param_groups]


_absent.explain(__name__)
