"""What the arguments of `export` mean: the inputs, their names and their free axes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tinyreg import _nested
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import wrap
from tinyreg.nn.module import Module

Axes = dict[tuple[int, int], str]  # the name of each free (input, axis)

_WITHOUT_EFFECT = {
    "do_constant_folding", "dynamo", "external_data", "fallback", "optimize", "report", "verbose",
    "verify",
}  # fmt: skip
_ONLY = {"export_params": True, "keep_initializers_as_inputs": False, "training": False}


def check_options(options: Mapping[str, Any]) -> None:
    for name, value in options.items():
        if name not in _WITHOUT_EFFECT and value is not None and value != _ONLY.get(name):
            raise NotImplementedError(f"export does not support {name}={value!r}: leave it out")


class Call:
    """A model with its example arguments. The tensors among them are the inputs."""

    def __init__(self, model: Any, args: Any, kwargs: Any, names: Sequence[str]) -> None:
        args = args if isinstance(args, tuple) else (args,)
        known = _nested.arguments(model)[0]
        if kwargs is None and args and isinstance(args[-1], dict) and set(args[-1]) <= set(known):
            *args, kwargs = args  # PyTorch's older way to pass keywords
        keys = [known[i] if i < len(known) else f"input_{i}" for i in range(len(args))]
        self.model, self.positional = model, len(args)
        owner = getattr(model, "__self__", model)  # a method, such as `vae.encode`, may be exported
        self.module = owner if isinstance(owner, Module) else Module()
        self.arguments = dict(zip(keys, args, strict=True)) | dict(kwargs or {})
        leaves = list(_nested.named_leaves(self.arguments))
        if any(isinstance(x, np.ndarray) for _, x in leaves):
            raise TypeError("export takes tensors, not NumPy arrays: use tinyreg.from_numpy()")
        self.paths = [path for path, x in leaves if isinstance(x, Tensor)]
        self.examples = [x._array for _, x in leaves if isinstance(x, Tensor)]
        if not self.examples:
            raise TypeError("export needs an example of the model's input: pass a tensor in args")
        self.names = named(names, ["_".join(map(str, path)) for path in self.paths], "input")

    def __call__(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The model's outputs for other inputs, in one flat list."""
        tensors = map(wrap, arrays)
        given = _nested.map_leaves(
            lambda x: next(tensors) if isinstance(x, Tensor) else x, self.arguments
        )
        args = [given.pop(key) for key in list(given)[: self.positional]]
        outputs = [x for x in _nested.leaves(self.model(*args, **given)) if x is not None]
        if not outputs or not all(isinstance(x, Tensor) for x in outputs):
            kinds = [type(x).__name__ for x in outputs]
            raise TypeError(f"an exported model must return tensors, not {kinds}")
        return [x._array for x in outputs]

    def free_axes(self, by_name: Any, by_argument: Any, outputs: Sequence[str]) -> Axes | None:
        """The axes of `dynamic_axes` or else `dynamic_shapes`, or None if neither is given."""
        if by_argument is not None:
            if not isinstance(by_argument, Mapping):
                by_argument = dict(zip(self.arguments, by_argument, strict=False))
            _require_known(by_argument, list(self.arguments), "dynamic_shapes")
            specs = [_at(by_argument, path) for path in self.paths]
        elif by_name is not None:
            _require_known(by_name, [*self.names, *(outputs or ["output"])], "dynamic_axes")
            specs = [by_name.get(name, {}) for name in self.names]
            specs = [s if isinstance(s, Mapping) else dict.fromkeys(s, "") for s in specs]
        else:
            return None
        return {(i, axis): name for i, s in enumerate(specs) for axis, name in self._axes(i, s)}

    def _axes(self, i: int, spec: Any) -> Iterator[tuple[int, str]]:
        rank = self.examples[i].ndim
        for axis, size in spec.items() if isinstance(spec, Mapping) else enumerate(spec or ()):
            if not -rank <= axis < rank:
                raise ValueError(f"the input {self.names[i]!r} has no axis {axis}")
            if size is not None and not isinstance(size, int):
                yield axis % rank, getattr(size, "__name__", size) or f"{self.names[i]}_{axis}"

    def first_axes(self) -> Axes:
        """The first axis of the first input, and of all others that are as long."""
        lengths = {i: len(x) for i, x in enumerate(self.examples) if x.ndim}
        return {(i, 0): "batch" for i, n in lengths.items() if n == lengths[min(lengths)]}


def named(given: Sequence[str], defaults: list[str], noun: str) -> list[str]:
    names = [*given, *defaults[len(given) :]]
    if isinstance(given, str) or len(set(names)) != len(names) or len(names) > len(defaults):
        raise ValueError(f"{noun}_names must list up to {len(defaults)} different names: {given!r}")
    return names


def _require_known(given: Mapping[str, Any], names: list[str], option: str) -> None:
    if unknown := [name for name in given if name not in names]:
        raise ValueError(f"{option} names {unknown}, which are not among {names}")


def _at(nest: Any, path: _nested.Path) -> Any:
    for key in path:
        nest = nest.get(key) if isinstance(nest, Mapping) else nest and nest[key]
    return nest
