"""Tensors of a module that are computed from stored ones whenever they are read."""

import functools
from typing import Any

from tinyreg import _absent
from tinyreg._arguments import checks_flags
from tinyreg._tensor import Tensor
from tinyreg.autograd.modes import no_grad
from tinyreg.nn.layers.containers import ModuleDict, ModuleList
from tinyreg.nn.module import Module
from tinyreg.nn.parameter import Parameter
from tinyreg.nn.utils.reparametrize import M


class ParametrizationList(ModuleList):
    """The stored tensors, and the modules that make one tensor of them, in order."""

    def __init__(self, first: Module, original: Tensor) -> None:
        super().__init__([first])
        with no_grad():
            stored = first.right_inverse(original) if hasattr(first, "right_inverse") else original
        if isinstance(stored, Tensor):
            original.data = stored.data  # an optimizer may hold this parameter already
            tensors = {"original": original}
        else:
            trained = original.requires_grad
            tensors = {f"original{i}": Parameter(part, trained) for i, part in enumerate(stored)}
        self._stored = list(tensors)
        for name, tensor in tensors.items():
            _register(self, name, tensor)

    def forward(self) -> Tensor:
        values = [getattr(self, name) for name in self._stored]
        for step in self:
            values = [step(*values)]
        return values[0]


def _register(module: Any, name: str, tensor: Tensor) -> None:
    if isinstance(tensor, Parameter):
        module.register_parameter(name, tensor)
    else:
        module.register_buffer(name, tensor)


@functools.cache
def _parametrized(base: Any) -> type:
    def read(self: Module, name: str) -> Tensor:
        if not is_parametrized(self, name):
            raise AttributeError(f"'{base.__name__}' object has no attribute '{name}'")
        return self.parametrizations[name]()

    def write(self: Module, name: str, value: Any) -> None:
        if is_parametrized(self, name):
            raise RuntimeError(f"'{name}' is computed: edit parametrizations.{name}.original")
        base.__setattr__(self, name, value)

    members = {"__getattr__": read, "__setattr__": write}
    return type(f"Parametrized{base.__name__}", (base,), members)


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    """Whether this tensor of the module, or any of them, has a parametrization."""
    chains = vars(module).get("parametrizations", ())
    return bool(chains) if tensor_name is None else tensor_name in chains


@checks_flags
def register_parametrization(
    module: M, tensor_name: str, parametrization: Module, *, unsafe: bool = False
) -> M:
    """Let reading a tensor give `parametrization(tensor)`, of the same shape unless `unsafe`."""
    before = getattr(module, tensor_name, None)
    if not isinstance(before, Tensor):
        raise ValueError(f"{type(module).__name__} has no parameter or buffer '{tensor_name}'")
    parametrization.train(module.training)
    shape, stacked = before.shape, is_parametrized(module, tensor_name)
    chain = module.parametrizations[tensor_name] if stacked else None
    chain = chain or ParametrizationList(parametrization, before)
    if not unsafe and (after := parametrization(before) if stacked else chain()).shape != shape:
        raise ValueError(f"a parametrization must keep the shape {shape}, not give {after.shape}")
    if stacked:
        chain.append(parametrization)
        return module
    delattr(module, tensor_name)
    if not is_parametrized(module):
        module.parametrizations = ModuleDict()
        module.__class__ = _parametrized(type(module))  # type: ignore[arg-type]
    module.parametrizations[tensor_name] = chain
    return module


@checks_flags
def remove_parametrizations(module: M, tensor_name: str, leave_parametrized: bool = True) -> M:
    """Remove a tensor's parametrizations.

    It keeps its computed value if `leave_parametrized` is true, and its stored one otherwise.
    """
    if not is_parametrized(module, tensor_name):
        raise ValueError(f"'{tensor_name}' of {type(module).__name__} has no parametrization")
    chain = module.parametrizations[tensor_name]
    tensor = vars(chain).get("original")
    if tensor is None and not leave_parametrized:
        raise ValueError(f"'{tensor_name}' is stored in parts, so it can only be left parametrized")
    if tensor is None:
        tensor = Parameter(chain())
    elif leave_parametrized:
        tensor.data = chain().data
    del module.parametrizations[tensor_name]
    if not is_parametrized(module):
        delattr(module, "parametrizations")
        module.__class__ = type(module).__bases__[0]
    _register(module, tensor_name, tensor)
    return module


_absent.explain(__name__)
