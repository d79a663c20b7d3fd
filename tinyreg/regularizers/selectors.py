"""`on=`: which weights or layers a regularizer acts on."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any

from tinyreg._tensor import Tensor
from tinyreg.nn import Module, MultiheadAttention, Parameter
from tinyreg.nn.layers.normalization import Normalization

# A pattern over dotted names, a module type, a predicate of (name, member), the member itself,
# or a list of those.
Selector = str | type | Callable[[str, Any], bool] | Tensor | Sequence[Any] | None
Found = Iterator[tuple[str, Any]]


def or_all_parameters(on: Selector) -> Selector:
    """`on`, with a default that takes in biases and normalization too."""
    return (lambda name, parameter: True) if on is None else on


def select_weights(
    model: Module, on: Selector, owner: object, required: bool = True
) -> dict[str, Parameter]:
    """Trainable parameters by name, a tied one once.

    Naming a layer, or its type, picks its weight matrices, as no selector does for the whole model.
    Biases and normalization are picked only by their own names, their type or a predicate.
    """

    def find(part: Any) -> Found:
        for path, module, named in _walk(model, part):
            for name, parameter in module.named_parameters(path, recurse=False):
                if isinstance(module, Normalization):
                    usual = _names(part, path, module) and name.endswith("weight")
                else:
                    usual = named and parameter.ndim >= 2
                if parameter.requires_grad and (usual or _picks(part, name, parameter)):
                    yield name, parameter

    if not required:
        return _distinct(map(find, _parts(on)))
    trainable = ((name, p) for name, p in model.named_parameters() if p.requires_grad)
    return _gather(find, on, f"{owner} selects no trainable weight", trainable)


def select_layers(
    model: Module, on: Selector, usual: type | tuple[type, ...], owner: object
) -> dict[str, Module]:
    """The layers of the `usual` types that `on` picks or contains, or else any that it picks."""
    uncalled = {m.out_proj for m in model.modules() if isinstance(m, MultiheadAttention)}

    def find(part: Any) -> Found:
        layers = [
            (path, module)
            for path, module, named in _walk(model, part)
            if isinstance(module, usual)
            and module not in uncalled
            and (named or _picks(part, path, module))
        ]
        return iter(layers) if layers else _outermost(model, "", part)

    return _gather(find, on, f"{owner} selects no layer", model.named_modules())


def select_blocks(model: Module, on: Selector, owner: object) -> dict[str, Module]:
    """The outermost submodules that `on` picks. A list of modules stands for its items."""
    problem = f"{owner} selects no layer"
    return _gather(lambda part: _outermost(model, "", part), on, problem, model.named_modules())


def _gather(find: Callable[[Any], Found], on: Any, problem: str, offer: Found) -> dict[str, Any]:
    """What `find` gives for the parts of a selector, each of which must match."""
    parts = _parts(on)
    matches = [list(find(part)) for part in parts]
    if not matches or not all(matches):
        which = f" with {parts[matches.index([])]!r}" if len(parts) > 1 else ""
        names = [name for name, _ in offer if name]
        raise ValueError(f"{problem}{which}: set on= to match one of {names}")
    return _distinct(matches)


def _parts(on: Any) -> list[Any]:
    return list(on) if isinstance(on, list | tuple) else [on]


def _distinct(matches: Iterable[Iterable[tuple[str, Any]]]) -> dict[str, Any]:
    """Each member once, under its first name."""
    found: dict[int, tuple[str, Any]] = {}
    for pairs in matches:
        for name, member in pairs:
            found.setdefault(id(member), (name, member))
    return dict(found.values())


def _walk(model: Module, part: Any) -> Iterator[tuple[str, Module, bool]]:
    """Each module with its name, and whether `part` names it or one that contains it."""
    named: dict[str, bool] = {}
    for path, module in model.named_modules(remove_duplicate=False):
        inside = named.get(path.rpartition(".")[0], part is None)
        named[path] = inside or _names(part, path, module)
        yield path, module, named[path]


def _outermost(parent: Module, path: str, part: Any, named: bool = False) -> Found:
    for name, module in parent.named_children():
        name = f"{path}.{name}" if path else name
        picked = named or _picks(part, name, module)
        if picked and type(module).forward is not Module.forward:
            yield name, module
        else:
            yield from _outermost(module, name, part, picked)


def _names(part: Any, name: str, member: Any) -> bool:
    """Whether a selector other than a predicate matches."""
    if isinstance(part, str):
        return fnmatchcase(name, part)
    return isinstance(member, part) if isinstance(part, type) else part is member


def _picks(part: Any, name: str, member: Any) -> bool:
    if part is None or isinstance(part, str | type | Module | Tensor):
        return _names(part, name, member)
    if not callable(part):
        raise TypeError(
            "on= takes a name pattern, a module type, a predicate of (name, member) or a list "
            f"of those, not {part!r}"
        )
    return bool(part(name, member))
