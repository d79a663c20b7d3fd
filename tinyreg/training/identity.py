"""Describes a run's code, data, settings and first weights, and compares two descriptions.

A checkpoint uses this to refuse a file that another run wrote.
"""

import math
import re
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np

import tinyreg
from tinyreg import reach
from tinyreg._tensor import Tensor
from tinyreg.nn import Module
from tinyreg.ops.random import streams
from tinyreg.ops.random.drawing import is_unseeded_draw
from tinyreg.reach.kinds import CONTAINERS, LEAVES, is_foreign
from tinyreg.training.volatile import describe_volatile

# A run as a checkpoint stores it: `facts` about its settings, and summaries of its `weights`.
Record = dict[str, Any]

ABSENT = "absent"
DATA = ("data", "sample_weight", "validation", "unlabeled")
# The buffers that `spectral_norm` computes from a random start.
_DERIVED = re.compile(r"\.(weight\w*)?_[uv]$")


class Identity:
    """`settings` are fit's arguments by name, and `generator` is where its seed came from."""

    def __init__(self, settings: dict[str, Any], generator: streams.Generator) -> None:
        self.settings = settings
        self.modules = {k: v for k, v in settings.items() if isinstance(v, Module)}
        self.manual_seed = None if generator.unseeded else generator.initial_seed()
        self.position = int(generator.state[0])

    def record(self, with_data: bool = True) -> Record:
        """Describe the run as it is now. Hashing the data is slow, so it can be left out."""
        weights = self._weights()
        described = {id(tensor._array): _shape_of(tensor) for tensor in weights.values()}
        loaded = []
        for owner, root in self.modules.items():
            for name, layer in root.named_modules(prefix=owner):
                loaded += [name] * vars(layer).get("_loaded", False)
                for hook in layer._forward_pre_hooks.values():  # such as that of weight_norm
                    if isinstance(result := vars(layer).get(getattr(hook, "name", "")), Tensor):
                        described[id(result)] = "computed in each pass"
        roots = {k: v for k, v in self.settings.items() if with_data or k not in DATA}
        callbacks = {"callbacks": roots.pop("callbacks")} if "callbacks" in roots else {}

        def describe(value: Any) -> str | None:
            return described.get(id(value)) or describe_volatile(value)

        facts = reach.facts(roots, describe, _bookkeeping)
        facts |= reach.facts(callbacks, lambda v: describe(v) or _kind_alone(v), _bookkeeping)
        return {
            "facts": facts,
            "weights": {name: summary(tensor) for name, tensor in weights.items()},
            "loaded": loaded,
            "manual_seed": self.manual_seed,
            "position": self.position,
            "releases": "tinyreg {}, Python {}.{}".format(tinyreg.__version__, *sys.version_info),
        }

    def changes(self, now: Record, first: Record, last: Record) -> Iterator[str]:
        """Yield a phrase for each difference between this run and a saved one.

        `first` describes the saved run at its start, and `last` at its latest save. Either may
        match, because the user may pass newly built objects or those that the saved run has
        trained.
        """
        facts, at_first, at_last = now["facts"], first["facts"], last["facts"]
        upgraded = now["releases"] != first.get("releases")
        for name in facts | at_first:
            fact, old, later = (known.get(name, ABSENT) for known in (facts, at_first, at_last))
            if fact in (old, later):
                continue
            if upgraded and ABSENT in (fact, old) and not any(map(reach.is_part, (fact, old))):
                continue  # an option that one release has, and another has not
            if name.startswith("model.") and name.endswith(".values") and old != later:
                continue  # a tensor that the model keeps from one pass to the next
            yield _describe_change(name, old, fact)
        reseeded = first.get("manual_seed", self.manual_seed) != self.manual_seed
        other_start = list(self._other_weights(now, first, last, reseeded))
        if reseeded and (other_start or self.settings["seed"] is None):
            yield f"manual_seed was {first['manual_seed']} and not {self.manual_seed}"
        yield from (f"{name} began with other values" for name in other_start)

    def _other_weights(
        self, now: Record, first: Record, last: Record, reseeded: bool
    ) -> Iterator[str]:
        """The names of weights and buffers whose starting values show that this is another run.

        An unseeded script draws other weights each time, so a difference counts only if the draws
        should have repeated, or if the values were loaded or set by the user.
        """
        trained = {p for group in self.settings["optimizer"].param_groups for p in group["params"]}
        repeatable = reseeded or self.position == first.get("position")
        for name, tensor in self._weights().items():
            values, old, later = (r["weights"].get(name) for r in (now, first, last))
            if old is None or _close(values, old) or _close(values, later):
                continue
            layer = name.rpartition(".")[0]
            learned = (tensor.requires_grad and tensor in trained) or not _close(old, later)
            given = layer in now["loaded"] or not (learned or _DERIVED.search(name))
            chosen = given and not is_unseeded_draw(tensor._array)
            if repeatable or chosen or layer in first["loaded"]:
                yield name

    def _weights(self) -> dict[str, Tensor]:
        """The tensors of the model and the loss that a checkpoint restores, by name."""
        return {
            f"{owner}.{name}": value
            for owner, module in self.modules.items()
            for name, value in module.state_dict(keep_vars=True).items()
            if isinstance(value, Tensor)
        }


def _bookkeeping(value: Any) -> tuple[str, ...]:
    return ("_mode_set_by", "_loaded") if isinstance(value, Module) else ()


def _kind_alone(value: Any) -> str | None:
    """Leave out the state of another library's object: a callback's log writer differs each run."""
    plain = callable(value) or isinstance(value, (*LEAVES, *CONTAINERS, ModuleType, np.ndarray))
    return f"<{type(value).__name__}>" if not plain and is_foreign(type(value)) else None


def summary(tensor: Tensor) -> list[float]:
    """Two numbers that identify a tensor's values: its norm, and a fixed projection.

    Unlike a hash, they can be compared with a tolerance, which allows for another processor's
    rounding.
    """
    values = np.nan_to_num(tensor._array.astype(float).ravel(), posinf=1, neginf=-1)
    return [float(np.linalg.norm(values)), float(values @ np.sin(np.arange(1, values.size + 1)))]


def _close(a: list[float], b: list[float] | None) -> bool:
    return b is not None and math.dist(a, b) <= 1e-5 * a[0]


def _shape_of(tensor: Tensor) -> str:
    return f"<{tensor._array.dtype} of shape {tensor._array.shape}>"


def _describe_change(name: str, old: str, new: str) -> str:
    if "compiles it" in name or (", using (" in old and ", using (" in new):
        return f"the code of {name.partition(' (')[0]} was different"
    if ", digest" in old and old.partition(", digest")[0] == new.partition(", digest")[0]:
        return f"{name} had other contents"
    return f"{name} was {old} and not {new}"
