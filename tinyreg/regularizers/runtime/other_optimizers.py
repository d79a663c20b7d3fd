"""Runs the stages around an update in the steps of optimizers other than the attached one."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from tinyreg import tape
from tinyreg._tensor import Tensor
from tinyreg.optim import Optimizer
from tinyreg.regularizers.protocol import UPDATE_STAGES
from tinyreg.regularizers.runtime.hooks import ahead_of_update
from tinyreg.regularizers.runtime.observer import Observer
from tinyreg.regularizers.runtime.recipes import require_step_size
from tinyreg.regularizers.runtime.runner import Runner
from tinyreg.regularizers.site import Site, held_by


class OtherOptimizers:
    def __init__(self, runner: Runner, observer: Observer) -> None:
        self.runner, self.observer, self.handles = runner, observer, contextlib.ExitStack()
        # For each that was joined, how many steps the attached one had taken at the last time.
        self._joined: dict[Optimizer, int] = {}
        self._joining: list[Site] = []  # the sites that act in the step under way
        self._rates: list[Tensor] = []

    def join(self, other: Optimizer, args: Any, kwargs: Any) -> Any:
        """The hook before another optimizer's step. It acts if that updates selected weights."""
        runner, observer = self.runner, self.observer
        if getattr(runner.optimizer, "_stepping", False) or _wraps_optimizers(other):
            return None
        held = held_by(other)
        shared = held & held_by(runner.optimizer)
        sites = [s for s in runner.sites_at(*UPDATE_STAGES) if _is_concerned(s, held, shared)]
        if not sites:
            tell = functools.partial(observer.before_other_update, other, shared)
            return ahead_of_update(tell, args, kwargs) if shared else None
        tape.prevent_replay("takes a step of a second optimizer")
        if not shared and self._joined.get(other) != observer.own_steps:
            # The two steps update one part each, and an average must count them as one.
            sites = [site for site in sites if site.selection.stepped]
        require_step_size(other, sites)
        if other not in self._joined:
            self.handles.enter_context(other.register_step_post_hook(self._after_update))
        self._joined[other], self._joining = observer.own_steps, sites
        return ahead_of_update(functools.partial(self._before_update, other, shared), args, kwargs)

    def _before_update(self, other: Optimizer, shared: set[Tensor]) -> None:
        self.observer.before_other_update(other, shared)
        self.runner.start_epoch()
        with self._in_step_of(other):
            self.runner.read_rates()
            self.runner.before_update(self._joining)

    def _after_update(self, other: Optimizer, args: Any, kwargs: Any) -> None:
        sites, self._joining = self._joining, []
        self.observer.after_update(other)
        with self._in_step_of(other):
            self.runner.after_update(sites)

    @contextlib.contextmanager
    def _in_step_of(self, other: Optimizer) -> Iterator[None]:
        runner = self.runner
        own = runner.optimizer, runner.rates
        try:
            runner.optimizer, runner.rates = other, self._rates
            yield
        finally:
            runner.optimizer, runner.rates = own


def _is_concerned(site: Site, held: set[Tensor], shared: set[Tensor]) -> bool:
    """One that selects no weights counts as acting on all that the attached optimizer holds."""
    weights = site.selection.weights
    return not held.isdisjoint(weights.values()) if weights else bool(shared)


def _wraps_optimizers(optimizer: Optimizer) -> bool:
    """Whether it holds other optimizers, whose own steps will follow."""
    return any(
        isinstance(item, Optimizer)
        for value in vars(optimizer).values()
        for item in (value if isinstance(value, list | tuple) else [value])
    )
