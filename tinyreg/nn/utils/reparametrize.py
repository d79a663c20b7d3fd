"""Weights that are computed from other parameters before each call of their layer."""

from dataclasses import dataclass
from typing import Any, TypeVar

from tinyreg._tensor import Tensor
from tinyreg.nn.functional.vectors import normalize
from tinyreg.nn.module import Module
from tinyreg.nn.parameter import Parameter
from tinyreg.ops import public as ops

M = TypeVar("M", bound=Module)


@dataclass
class _Recompute:
    """A forward pre-hook that sets the attribute `name`."""

    name: str
    dim: Any

    def value(self, module: Module) -> Tensor:
        raise NotImplementedError

    def __call__(self, module: Module, args: Any) -> None:
        setattr(module, self.name, self.value(module))

    def install(self, module: M) -> M:
        delattr(module, self.name)
        module.register_forward_pre_hook(self)
        return module

    @classmethod
    def remove(cls, module: M, name: str, *suffixes: str) -> M:
        for key, hook in module._forward_pre_hooks.items():
            if isinstance(hook, cls) and hook.name == name:
                setattr(module, name, Parameter(hook.value(module)))
                for suffix in suffixes:
                    delattr(module, f"{name}_{suffix}")
                del module._forward_pre_hooks[key]
                return module
        raise ValueError(f"'{name}' of {type(module).__name__} has no such normalization")


class _WeightNorm(_Recompute):
    def norm(self, weight: Tensor) -> Tensor:
        if self.dim in (None, -1):
            return weight.norm()
        others = [i for i in range(weight.ndim) if i != self.dim % weight.ndim]
        return weight.norm(2, others, keepdim=True) if others else weight.abs()

    def value(self, module: Module) -> Tensor:
        length, direction = (getattr(module, f"{self.name}_{part}") for part in "gv")
        return direction * (length / self.norm(direction))


@dataclass
class _SpectralNorm(_Recompute):
    iterations: int
    eps: float

    def parts(self, module: Module) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        weight, u, v = (getattr(module, f"{self.name}_{part}") for part in ("orig", "u", "v"))
        return weight, weight.movedim(self.dim, 0).reshape(len(u), len(v)), u, v

    def value(self, module: Module) -> Tensor:
        weight, matrix, u, v = self.parts(module)
        return weight / (u.clone() @ matrix @ v.clone())  # the next call edits u and v

    def __call__(self, module: Module, args: Any) -> None:
        _, matrix, u, v = self.parts(module)
        for _ in range(self.iterations if module.training else 0):
            v.copy_(normalize(u @ matrix.detach(), dim=0, eps=self.eps))
            u.copy_(normalize(matrix.detach() @ v, dim=0, eps=self.eps))
        super().__call__(module, args)


def weight_norm(module: M, name: str = "weight", dim: int | None = 0) -> M:
    """Train a length `weight_g` and a direction `weight_v` (Salimans and Kingma, 2016)."""
    weight, hook = module.get_parameter(name).detach(), _WeightNorm(name, dim)
    module.register_parameter(f"{name}_g", Parameter(hook.norm(weight)))
    module.register_parameter(f"{name}_v", Parameter(weight))
    hook(hook.install(module), ())
    return module


def spectral_norm(
    module: M,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> M:
    """Divide a weight by an estimate of its largest singular value (Miyato et al., 2018)."""
    if n_power_iterations < 1:
        raise ValueError(f"n_power_iterations must be at least 1, not {n_power_iterations}")
    weight = module.get_parameter(name)
    dim = int(getattr(module, "transposed", False)) if dim is None else dim
    module.register_parameter(f"{name}_orig", weight)
    for part, size in ("u", weight.shape[dim]), ("v", weight.numel() // weight.shape[dim]):
        start = normalize(ops.randn(size, dtype=weight.dtype), dim=0, eps=eps)
        module.register_buffer(f"{name}_{part}", start)
    _SpectralNorm(name, dim, n_power_iterations, eps).install(module)
    setattr(module, name, weight.data)  # so that initializers still reach the parameter
    return module


def remove_weight_norm(module: M, name: str = "weight") -> M:
    """Undo `weight_norm`, keeping the weight's current value."""
    return _WeightNorm.remove(module, name, "g", "v")


def remove_spectral_norm(module: M, name: str = "weight") -> M:
    """Undo `spectral_norm`, keeping the weight's current value."""
    return _SpectralNorm.remove(module, name, "orig", "u", "v")
