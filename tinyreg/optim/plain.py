"""Rarer optimizers, written in tensor operations as a user's own would be."""

import math
from collections.abc import Callable
from typing import Any

from tinyreg._tensor import Tensor
from tinyreg.autograd.modes import enable_grad, no_grad
from tinyreg.ops.creation import tensor, zeros_like
from tinyreg.optim.fused import State
from tinyreg.optim.optimizer import Group, Optimizer, Params


class _Plain(Optimizer):
    def _update(self, weight: Tensor, grad: Tensor, state: State, group: Group) -> None:
        raise NotImplementedError

    @no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update the parameters that have gradients. `closure` computes those and the loss."""
        loss = None if closure is None else enable_grad()(closure)()
        for group in self.param_groups:
            for weight in group["params"]:
                if (grad := weight.grad) is not None:
                    self._update(
                        weight, -grad if group["maximize"] else grad, self.state[weight], group
                    )
        return loss


class ASGD(_Plain):
    """SGD at a falling rate. `state[p]["ax"]` is the mean weight since step `t0` (Polyak, 1992)."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        maximize: bool = False,
    ) -> None:
        settings = {"lr": lr, "lambd": lambd, "alpha": alpha, "t0": t0, "foreach": foreach}
        super().__init__(params, settings | {"weight_decay": weight_decay, "maximize": maximize})

    def _update(self, weight: Tensor, grad: Tensor, state: State, group: Group) -> None:
        lr, lambd = float(group["lr"]), group["lambd"]
        if not state:
            state.update(step=tensor(0.0), eta=tensor(lr), mu=tensor(1.0), ax=zeros_like(weight))
        weight.sub_(state["eta"] * (grad + (group["weight_decay"] + lambd) * weight))
        state["ax"].lerp_(weight, state["mu"])
        step = state["step"].add_(1).item()
        state["eta"].fill_(lr / (1 + lambd * lr * step) ** group["alpha"])
        state["mu"].fill_(1 / max(1, step - group["t0"]))


class SparseAdam(_Plain):
    """Adam for embeddings: a row whose gradient is 0 keeps its weights and its moments."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, {"lr": lr, "betas": betas, "eps": eps, "maximize": maximize})

    def _update(self, weight: Tensor, grad: Tensor, state: State, group: Group) -> None:
        if not state:
            state.update(step=0, exp_avg=zeros_like(weight), exp_avg_sq=zeros_like(weight))
        state["step"] += 1
        (beta1, beta2), step = group["betas"], state["step"]
        rows = grad.reshape(len(grad), -1).any(1).nonzero()[:, 0]
        state["exp_avg"][rows] = mean = state["exp_avg"][rows].lerp(grad[rows], 1 - beta1)
        square = state["exp_avg_sq"][rows].lerp(grad[rows] ** 2, 1 - beta2)
        state["exp_avg_sq"][rows] = square
        size = group["lr"] * math.sqrt(1 - beta2**step) / (1 - beta1**step)
        weight[rows] -= size * mean / (square.sqrt() + group["eps"])
