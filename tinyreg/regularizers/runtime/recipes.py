"""The mistakes in a recipe that show before any training."""

import difflib
import dis
import inspect
from collections.abc import Iterable, Iterator
from types import CodeType

from tinyreg.optim import Optimizer
from tinyreg.reach import is_ours
from tinyreg.regularizers.protocol import STAGES, InactiveError, Regularizer
from tinyreg.regularizers.site import Site, nothing_selected

_NEEDS = {
    "weight": "weights",
    "proximal_step": "weights",
    "layer_input": "layers",
    "layer_output": "layers",
}
_METHODS = ("start", "carry_over", *STAGES)
_ATTRIBUTES = (
    "order",
    "sole_role",
    "needs_validation",
    "uses_unlabeled",
    "makes_zeros",
    "exact_gradient",
)


def check_recipe(recipe: list[Regularizer]) -> None:
    holders: dict[str, Regularizer] = {}
    for regularizer in recipe:
        _refuse_misspelt_stages(type(regularizer))
        if (role := regularizer.sole_role) in holders:
            raise ValueError(
                f"{holders[role]} and {regularizer} would each {role}, and only one can: "
                "take the other out of the recipe"
            )
        if role:
            holders[role] = regularizer


def check_started(site: Site) -> None:
    """Raise unless a regularizer has a stage, and has selected what its stages need."""
    stages = list(filter(site.regularizer.acts_at, STAGES))
    if not stages and not site.selection.watchers:
        raise InactiveError(f"{site.regularizer} does nothing: override one of {STAGES}")
    for stage, kind in _NEEDS.items():
        if stage in stages and not getattr(site.selection, kind):
            raise nothing_selected(site.regularizer, kind)


def require_use_of_unlabeled(recipe: Iterable[Regularizer]) -> None:
    if not any(regularizer.uses_unlabeled for regularizer in recipe):
        raise InactiveError(
            "no regularizer would use the unlabeled rows: add Consistency or VirtualAdversarial, "
            "or one of your own with uses_unlabeled = True"
        )


def require_step_size(optimizer: Optimizer, sites: list[Site]) -> None:
    """Raise if one of the sites takes proximal steps, and the optimizer reports no step size."""
    kind = type(optimizer)
    proximal = [site.regularizer for site in sites if site.regularizer.acts_at("proximal_step")]
    if proximal and getattr(kind, "step_size", Optimizer.step_size) is Optimizer.step_size:
        raise ValueError(
            f"{proximal} needs the optimizer's step size, which {kind.__name__} does not report: "
            "use SGD or Adam, or a penalty such as L1. An optimizer of your own may define "
            "step_size()"
        )


def _refuse_misspelt_stages(kind: type[Regularizer]) -> None:
    """Look for a public method that resembles a stage, and that no other method mentions."""
    if is_ours(kind):
        return
    methods = [
        (name, function.__code__)
        for base in kind.__mro__
        for name, method in vars(base).items()
        if inspect.isfunction(function := inspect.unwrap(getattr(method, "fget", method)))
    ]
    mentioned = {
        used for name, code in methods for used in _names_in(code, _arguments(code)) if used != name
    }
    _refuse_misspelt_attributes(kind, mentioned)
    for name, code in methods:
        if name.startswith("_") or name in mentioned or hasattr(Regularizer, name):
            continue
        arguments = _arguments(code)
        cutoff = 0 if arguments[:1] == ("site",) else 0.85
        if arguments and (nearest := difflib.get_close_matches(name, _METHODS, 1, cutoff)):
            raise InactiveError(
                f"{kind.__name__}.{name} is not a stage, so it would never run: did you mean "
                f"{nearest[0]}? The stages are {_METHODS}. If it is a helper, name it _{name}"
            )


def _refuse_misspelt_attributes(kind: type[Regularizer], mentioned: set[str]) -> None:
    """Look for an unused class attribute that resembles one of the protocol's."""
    known = {*dir(Regularizer), *mentioned, *kind.__dataclass_fields__}  # type: ignore[attr-defined]
    for name in sorted(set(dir(kind)) - known):
        if name.startswith("_") or callable(getattr(kind, name)):
            continue
        if nearest := difflib.get_close_matches(name, _ATTRIBUTES, 1, 0.85):
            raise InactiveError(
                f"nothing reads {kind.__name__}.{name}: did you mean {nearest[0]}? "
                f"If not, name it _{name}"
            )


def _names_in(code: CodeType, arguments: tuple[str, ...]) -> Iterator[str]:
    """The names in some code, but for attributes of `arguments`, as in `site.weights`."""
    of_argument = False
    for instruction in dis.get_instructions(code):
        value = instruction.argval
        if instruction.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            if not of_argument:
                yield value
        elif instruction.opname != "EXTENDED_ARG":
            loads_local = "LOAD_FAST" in instruction.opname or instruction.opname == "LOAD_DEREF"
            last = value[-1] if loads_local and isinstance(value, tuple) else value
            of_argument = loads_local and last in arguments
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant, arguments)
        elif isinstance(constant, str):  # perhaps for `getattr`
            yield constant


def _arguments(code: CodeType) -> tuple[str, ...]:
    """A method's positional arguments after `self`."""
    return code.co_varnames[1 : code.co_argcount]
