"""The mistakes in a recipe that show before any training."""

import difflib
import inspect
from collections.abc import Iterator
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
        (name, inspect.unwrap(method).__code__)
        for base in kind.__mro__
        for name, method in vars(base).items()
        if inspect.isfunction(method) and inspect.isfunction(inspect.unwrap(method))
    ]
    mentioned = {used for name, code in methods for used in _names_in(code) if used != name}
    for name, code in methods:
        if name.startswith("_") or name in mentioned or hasattr(Regularizer, name):
            continue
        arguments = code.co_varnames[1 : code.co_argcount]
        cutoff = 0 if arguments[:1] == ("site",) else 0.85
        if arguments and (nearest := difflib.get_close_matches(name, _METHODS, 1, cutoff)):
            raise InactiveError(
                f"{kind.__name__}.{name} is not a stage, so it would never run: did you mean "
                f"{nearest[0]}? The stages are {_METHODS}. If it is a helper, name it _{name}"
            )


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
        elif isinstance(constant, str):  # perhaps for `getattr`
            yield constant
