"""Constraints that hold after every step."""

import math
from dataclasses import field
from typing import Any, ClassVar

import numpy as np

from tinyreg import tape
from tinyreg.kernels.training import shrinkage, weight_groups
from tinyreg.nn.layers.embedding import Table
from tinyreg.nn.parameter import is_lazy
from tinyreg.ops.random.tensors import randn
from tinyreg.regularizers.catalogue.groups import edit_as, grouped_shape, owners
from tinyreg.regularizers.protocol import Regularizer
from tinyreg.regularizers.selectors import Selector
from tinyreg.regularizers.settings import Strength, UpTo
from tinyreg.regularizers.site import Site


class _Bound(Regularizer):
    limit: Strength
    on: Selector = field(default=None, kw_only=True)
    strengths: ClassVar = {"limit": UpTo(math.inf)}

    def strength_at(self, name: str, epoch: int) -> float:
        if (limit := super().strength_at(name, epoch)) == 0:
            raise ValueError(
                f"{type(self).__name__}: a limit of 0 would erase the weights; math.inf is none"
            )
        return limit

    def start(self, site: Site) -> None:
        site.select_weights(self.on, stepped=True)


class MaxNorm(_Bound):
    """Scales each unit's incoming weights down to a norm of `limit` (Srivastava et al., 2014).

    A unit is a row of a linear layer or of an embedding, or a convolution's filter.
    """

    def start(self, site: Site) -> None:
        super().start(site)
        site.derived = owners(site.model)

    def after_step(self, site: Site) -> None:
        for weight, _ in site.stepped_weights():
            layer = site.derived[weight]
            shape = grouped_shape(weight, layer, "input" if isinstance(layer, Table) else "output")
            norms = tape.empty((shape[2],), weight._array.dtype)
            edit_as(weight, shape, weight_groups.limit_norms, site.levels["limit"].array, norms)


class MaxSpectralNorm(_Bound):
    """W ← W / max(1, σ / limit), where σ is W's largest singular value (Gouk et al., 2021).

    A convolution counts as the matrix with a row per filter. Power iteration estimates σ from
    below, so it can exceed the limit slightly, most of all when the two largest values are close.
    """

    def carry_over(self, site: Site, state: dict[str, Any], new: list[str]) -> None:
        site.state.update(state)

    def after_step(self, site: Site) -> None:
        stepped = {weight for weight, _ in site.stepped_weights()}
        for name, weight in site.weights.items():
            if weight in stepped:
                shape, kind = (len(weight), math.prod(weight.shape[1:])), weight._array.dtype
                if name not in site.state:
                    tape.prevent_replay("starts a power iteration")
                    draw = randn(shape[1])._array.astype(kind)
                    site.state[name] = draw / np.linalg.norm(draw)
                vectors = site.state[name], tape.empty(shape[1:], kind)
                edit_as(
                    weight,
                    shape,
                    weight_groups.limit_spectrum,
                    site.levels["limit"].array,
                    *vectors,
                )


class MagnitudePruning(Regularizer):
    """Holds the smallest `amount` of each weight tensor at zero (Han et al., 2015).

    It prunes when an epoch starts, and for good. A plain number suits a trained model. From
    scratch, let a schedule raise the amount, such as `lambda epoch: 0.8 * min(1, epoch / 50)`.
    Early stopping starts afresh whenever more is pruned, so it never brings denser weights back.
    """

    amount: Strength
    on: Selector = field(default=None, kw_only=True)
    strengths: ClassVar = {"amount": 1}
    makes_zeros: ClassVar = True
    order: ClassVar = -1  # the bounds see the pruned weights

    def start(self, site: Site) -> None:
        site.select_weights(self.on)

    def carry_over(self, site: Site, state: dict[str, Any], new: list[str]) -> None:
        site.state.update(state)
        self.start_epoch(site)

    def start_epoch(self, site: Site) -> None:
        for name, weight in site.weights.items():
            if is_lazy(weight):
                continue
            array = weight._array
            kept = site.state.setdefault(name, np.ones(array.shape, bool))
            count = round(site.levels["amount"].array[0] * array.size)
            if count > array.size - np.count_nonzero(kept):
                sizes = np.where(kept, np.abs(array), -1).reshape(-1)
                largest = np.partition(sizes, count - 1)[count - 1]
                kept &= ~(smaller := sizes < largest).reshape(kept.shape)
                ties = np.flatnonzero(sizes == largest)
                kept.flat[ties[: count - np.count_nonzero(smaller)]] = False
                tape.run(shrinkage.keep_masked, kept, array)
                site.rule_out_past()

    def after_step(self, site: Site) -> None:
        if len(site.state) < len(site.weights):  # lazy layers have just taken shape
            self.start_epoch(site)
        for name, kept in site.state.items():
            tape.run(shrinkage.keep_masked, kept, site.weights[name]._array)

    def finish(self, site: Site) -> None:
        self.after_step(site)  # an interruption may have come between an update and its mask
