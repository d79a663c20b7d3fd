"""Keeps the selections up to date when a model gains, loses or unfreezes layers or parameters."""

import copy
from operator import attrgetter, is_
from typing import Any

from tinyreg.nn import Module, Parameter
from tinyreg.regularizers.protocol import InactiveError
from tinyreg.regularizers.runtime.runner import Runner, dispatch, start
from tinyreg.regularizers.runtime.symbols import Symbols
from tinyreg.regularizers.selectors import select_weights
from tinyreg.regularizers.site import Site, held_by

_NODE = attrgetter("_node")


class Outline:
    """What a model was made of at one time, in a form that is quick enough to test at each step."""

    def __init__(self, model: Module) -> None:
        self.layers, self.parameters = set(model.modules()), dict(model.named_parameters())
        self.members = {*self.layers, *self.parameters.values()}
        self.frozen = [p for p in self.parameters.values() if p._node is None]
        self.has_buffers = any(layer._buffer_names for layer in self.layers)
        self._tables = list(map(vars, self.layers))
        self._sizes = list(map(len, self._tables))
        places = [
            (table, name)
            for table in self._tables
            for name, value in table.items()
            if value is None or isinstance(value, (Module, Parameter))
        ]
        self._holders, self._names = [table for table, _ in places], [name for _, name in places]
        self._values = list(map(dict.get, self._holders, self._names))

    def holds(self) -> bool:
        """True if nothing has changed. False may also mean just a new attribute."""
        return (
            list(map(len, self._tables)) == self._sizes
            and all(map(is_, map(dict.get, self._holders, self._names), self._values))
            and not any(map(_NODE, self.frozen))
        )


def follow_changes(runner: Runner, old: Outline, new: Outline) -> None:
    """Bring each site from the model as it was to the model as it is."""
    changed = old.members ^ new.members
    trained = not changed.isdisjoint(held_by(runner.optimizer))
    if trained or old.parameters.keys() - new.parameters.keys():
        runner.rule_out_past()
    if unfrozen := {parameter for parameter in old.frozen if parameter.requires_grad}:
        for site in runner.sites:
            _admit(site, unfrozen)
    if changed:
        runner.symbols = Symbols(runner.model, runner.symbols.masks)
        for site in runner.sites:
            _select_anew(site, changed & new.members)


def _admit(site: Site, unfrozen: set[Parameter]) -> None:
    """Add the weights that would have been selected if they had been trainable at the start."""
    if weights := site.selection.weights:
        picked = select_weights(site.model, site.selection.on, None, required=False)
        weights |= {name: weight for name, weight in picked.items() if weight in unfrozen}


def _select_anew(site: Site, added: set[Any]) -> None:
    """Run `start` again, and then `carry_over` if the regularizer has state."""
    trial = copy.copy(site)  # the site must stay as it is if `start` fails
    try:
        start(trial)
    except ValueError as error:
        present = {*site.model.modules(), *site.model.parameters()}
        if present.issuperset(site.selection.members.values()):
            return site.warn(f"keeps its earlier selection, as in the changed model {error}")
        raise InactiveError(f"the model has changed, and now {error}") from error
    new = [name for name, member in trial.selection.members.items() if member in added]
    if site.state and not new:
        return
    state = _renamed(site.state, site.selection.weights, trial.selection.weights)
    start(site)
    if state:
        dispatch(site, "carry_over", state, new)


def _renamed(
    state: dict[str, Any], old: dict[str, Parameter], new: dict[str, Parameter]
) -> dict[str, Any]:
    """`state`, with each entry for a weight under its new name, or left out if it is gone."""
    names = {weight: name for name, weight in new.items()}
    return {
        names[old[key]] if key in old else key: (
            _renamed(value, old, new) if type(value) is dict else value
        )
        for key, value in state.items()
        if key not in old or old[key] in names
    }
