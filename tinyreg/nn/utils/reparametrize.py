"""Weights that are computed from other parameters before each call of their layer."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from tinyreg import tape
from tinyreg._arguments import require_range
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

    def value(self, module: Module, training: bool = False) -> Tensor:
        raise NotImplementedError

    def __call__(self, module: Module, args: Any) -> None:
        if (recorder := tape.recording()) and (earlier := vars(module).get(self.name)) is not None:
            settle = partial(self._settle, module, earlier)
            recorder.at_end.setdefault((id(module), self.name), settle)
        setattr(module, self.name, self.value(module, module.training))

    def _settle(self, module: Module, earlier: Tensor) -> None:
        """At the end of a recorded step, copy the weight into the tensor that held it before.

        A step that leaves one of its temporaries in an attribute cannot be replayed.
        """
        latest, home = getattr(module, self.name)._array, earlier._array
        is_free = all(home is not parameter._array for parameter in module.parameters())
        if is_free and (home.shape, home.dtype) == (latest.shape, latest.dtype):
            tape.assign(home, latest)
            setattr(module, self.name, earlier)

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


def lengths(weight: Tensor, dim: int | None) -> Tensor:
    """The norm of each slice along `dim`, or of the whole."""
    if dim is None or dim == -1:
        return weight.norm()
    others = [i for i in range(weight.ndim) if i != dim % weight.ndim]
    return weight.norm(2, others, keepdim=True) if others else weight.abs()


def output_dim(module: Module, dim: int | None, n_power_iterations: int) -> int:
    """Check the settings of a spectral norm, and give the dimension that counts the outputs."""
    require_range(n_power_iterations, "n_power_iterations", at_least=1)
    return int(getattr(module, "transposed", False)) if dim is None else dim


def first_guesses(weight: Tensor, dim: int, eps: float) -> list[Tensor]:
    """Random unit vectors from which to seek a weight's leading singular vectors."""
    sizes = weight.shape[dim], weight.numel() // weight.shape[dim]
    return [normalize(ops.randn(size, dtype=weight.dtype), dim=0, eps=eps) for size in sizes]


def largest_singular_value(
    matrix: Tensor, u: Tensor, v: Tensor, iterations: int, eps: float
) -> Tensor:
    """The largest singular value, from singular vectors that are first improved in place."""
    for _ in range(iterations):
        v.copy_(normalize(u @ matrix.detach(), dim=0, eps=eps))
        u.copy_(normalize(matrix.detach() @ v, dim=0, eps=eps))
    return u.clone() @ matrix @ v.clone()  # the next call edits u and v


class _WeightNorm(_Recompute):
    def value(self, module: Module, training: bool = False) -> Tensor:
        length, direction = (getattr(module, f"{self.name}_{part}") for part in "gv")
        return direction * (length / lengths(direction, self.dim))


@dataclass
class _SpectralNorm(_Recompute):
    iterations: int
    eps: float

    def value(self, module: Module, training: bool = False) -> Tensor:
        weight, u, v = (getattr(module, f"{self.name}_{part}") for part in ("orig", "u", "v"))
        matrix = weight.movedim(self.dim, 0).reshape(len(u), len(v))
        return weight / largest_singular_value(matrix, u, v, self.iterations * training, self.eps)


@contextlib.contextmanager
def settled_spectral_norms(model: Module) -> Iterator[None]:
    """Pause the power iterations of `spectral_norm`, even on layers in training mode."""
    hooks = [hook for layer in model.modules() for hook in layer._forward_pre_hooks.values()]
    norms = [(hook, hook.iterations) for hook in hooks if isinstance(hook, _SpectralNorm)]
    try:
        for norm, _ in norms:
            norm.iterations = 0
        yield
    finally:
        for norm, iterations in norms:
            norm.iterations = iterations


def weight_norm(module: M, name: str = "weight", dim: int | None = 0) -> M:
    """Train a length `weight_g` and a direction `weight_v` (Salimans and Kingma, 2016)."""
    weight, hook = module.get_parameter(name).detach(), _WeightNorm(name, dim)
    module.register_parameter(f"{name}_g", Parameter(lengths(weight, dim)))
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
    weight, dim = module.get_parameter(name), output_dim(module, dim, n_power_iterations)
    module.register_parameter(f"{name}_orig", weight)
    for part, start in zip("uv", first_guesses(weight, dim, eps), strict=True):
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
