"""A recipe, checked and sorted into its stages."""

import functools
from collections.abc import Callable
from typing import Any

from tinyreg.autograd.modes import mode
from tinyreg.regularizers.protocol import InactiveError, Regularizer
from tinyreg.regularizers.settings import follows_schedule
from tinyreg.regularizers.site import Site

STAGES = (
    "start_epoch", "targets", "batch", "weight", "layer_input", "layer_output", "objective",
    "penalty", "before_step", "proximal_step", "after_step", "present", "verify", "end_epoch",
    "disregard_past", "finish",
)  # fmt: skip


class Stages(dict[str, list[Callable[..., Any]]]):
    """For each stage, the calls to make, in order. Making it starts the regularizers."""

    def __init__(self, sites: list[Site]) -> None:
        _refuse_rivals([site.regularizer for site in sites])
        self.sites: dict[str, list[Site]] = {stage: [] for stage in STAGES}
        super().__init__({stage: [] for stage in STAGES})
        for site in sorted(sites, key=lambda site: site.regularizer.order):
            regularizer = site.regularizer
            stages = list(filter(regularizer.acts_at, STAGES))
            site.run(regularizer.start)
            if not stages and not site.watchers:
                raise InactiveError(f"{regularizer} does nothing: override one of {STAGES}")
            for stage in stages:
                self.sites[stage].append(site)
                self[stage].append(functools.partial(site.run, getattr(regularizer, stage)))
        self.scheduled = [site for site in sites if follows_schedule(site.regularizer)]

    def run(self, stage: str, *args: Any, only: list[Site] | None = None) -> list[Any]:
        """Make a stage's calls without a graph: for all sites, or `only` for some."""
        if not (calls := self[stage]):
            return []
        if only is not None:
            calls = [c for c, site in zip(calls, self.sites[stage], strict=True) if site in only]
        enabled, mode.enabled = mode.enabled, False  # `no_grad` costs as much as a small stage
        try:
            return [call(*args) for call in calls]
        finally:
            mode.enabled = enabled

    def sites_at(self, *stages: str) -> list[Site]:
        """Those that act at any of these stages."""
        return list(dict.fromkeys(site for stage in stages for site in self.sites[stage]))

    def regularizers(self, *stages: str) -> list[Regularizer]:
        return [site.regularizer for site in self.sites_at(*stages)]


def _refuse_rivals(recipe: list[Regularizer]) -> None:
    holders: dict[str, Regularizer] = {}
    for regularizer in recipe:
        if (role := regularizer.sole_role) in holders:
            raise ValueError(
                f"{holders[role]} and {regularizer} would each {role}, and only one can: "
                "take the other out of the recipe"
            )
        if role:
            holders[role] = regularizer
