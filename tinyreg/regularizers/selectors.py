"""`on=`: which weights or layers a regularizer acts on."""

from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from typing import Any

from tinyreg.nn import Module, Parameter
from tinyreg.nn.layers.normalization import Normalization

# A pattern over dotted names, a module type, a predicate of (name, member), or a list of those.
Selector = str | type | Callable[[str, Any], bool] | Sequence[Any] | None


def select_weights(model: Module, on: Selector, owner: object) -> dict[str, Parameter]:
    """Trainable parameters by name, a tied one once.

    Naming a layer, or its type, picks its weight matrices, as no selector does for the whole model.
    Biases and normalization are picked only by their own names or by a predicate.
    """
    found: dict[Parameter, str] = {}
    for path, module, lineage in _layers(model):
        inside = on is None or any(_matches(on, *ancestor, False) for ancestor in lineage)
        own = dict(module.named_parameters(path, recurse=False))
        for name, parameter in own.items():
            if isinstance(module, Normalization):
                usual = on is not None and name.endswith("weight") and _is_type(on, module)
            else:
                usual = inside and parameter.ndim >= 2
            if parameter.requires_grad and (usual or _matches(on, name, parameter, True)):
                found.setdefault(parameter, name)
    if not found:
        names = [name for name, parameter in model.named_parameters() if parameter.requires_grad]
        raise ValueError(f"{owner} selects no trainable weight: set on= to match one of {names}")
    return {name: parameter for parameter, name in found.items()}


def select_layers(
    model: Module, on: Selector, usual: type | tuple[type, ...], owner: object
) -> dict[str, Module]:
    """The layers of the `usual` types that `on` names or contains, and any other that it names."""
    found = {}
    for path, module, lineage in _layers(model):
        if isinstance(module, usual):
            if on is None or any(_matches(on, *a, a[1] is module) for a in lineage):
                found[path] = module
        elif _matches(on, path, module, True) and not any(module.named_children()):
            found[path] = module
    if not found:
        names = [name for name, _ in model.named_modules() if name]
        raise ValueError(f"{owner} selects no layer: set on= to match one of {names}")
    return found


def _layers(model: Module) -> list[tuple[str, Module, list[tuple[str, Module]]]]:
    """Each module with its name, and with itself and all that contain it."""
    named = list(model.named_modules())
    return [
        (path, module, [(p, m) for p, m in named if not p or f"{path}.".startswith(f"{p}.")])
        for path, module in named
    ]


def _matches(on: Selector, name: str, member: Any, ask_predicates: bool) -> bool:
    if on is None:
        return False
    if isinstance(on, str):
        return fnmatchcase(name, on)
    if isinstance(on, type):
        return isinstance(member, on)
    if isinstance(on, Sequence):
        return any(_matches(part, name, member, ask_predicates) for part in on)
    return ask_predicates and bool(on(name, member))


def _is_type(on: Selector, module: Module) -> bool:
    parts = on if isinstance(on, list | tuple) else [on]
    return any(isinstance(part, type) and isinstance(module, part) for part in parts)
