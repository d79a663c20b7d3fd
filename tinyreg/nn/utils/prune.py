"""Pruning by masks: before each call, `weight` is set to `weight_orig * weight_mask`.

An `amount` is a count, or a share of what earlier pruning has left.
"""

from collections.abc import Callable, Iterable, Mapping
from numbers import Integral

from tinyreg import _absent
from tinyreg._arguments import require_range
from tinyreg._tensor import Tensor
from tinyreg.nn.module import Module
from tinyreg.nn.utils.reparametrize import M, _Recompute
from tinyreg.ops import public as ops

L1Unstructured, RandomUnstructured = ops.abs, ops.rand_like  # each scores the weights


class _Masking(_Recompute):
    def value(self, module: Module, training: bool = False) -> Tensor:
        return getattr(module, f"{self.name}_orig") * getattr(module, f"{self.name}_mask")


def _mask(module: Module, name: str) -> Tensor:
    return getattr(module, f"{name}_mask", ops.ones_like(getattr(module, name)))


def _survivors(scores: Tensor, alive: Tensor, amount: float) -> Tensor:
    """Which entries stay once `amount` of those alive, with the lowest scores, are gone."""
    places = alive.flatten().nonzero()[:, 0]
    most = len(places) if isinstance(amount, Integral) else 1
    require_range(amount, "the amount to prune", at_least=0, at_most=most)
    count = round(amount * (1 if isinstance(amount, Integral) else len(places)))
    lowest = places[scores.detach().flatten()[places].argsort()[:count]]
    return alive.flatten().index_fill(0, lowest, 0).view_as(alive)


def custom_from_mask(module: M, name: str, mask: Tensor) -> M:
    """Prune the entries where `mask` is 0."""
    hook, earlier = _Masking(name, None), _mask(module, name)
    mask = earlier * mask.detach().to(earlier).expand_as(earlier)
    if _hook_key(module, name) is None:
        module.register_parameter(f"{name}_orig", module.get_parameter(name))
        hook.install(module)
    module.register_buffer(f"{name}_mask", mask)
    hook(module, ())
    return module


def identity(module: M, name: str) -> M:
    """Add a mask that prunes nothing, as loading a pruned state needs."""
    return custom_from_mask(module, name, _mask(module, name))


def global_unstructured(
    parameters: Iterable[tuple[Module, str]],
    pruning_method: Callable[[Tensor], Tensor],
    importance_scores: Mapping[tuple[Module, str], Tensor] | None = None,
    *,
    amount: float,
) -> None:
    """Prune the lowest entries of several tensors, by `L1Unstructured` or `RandomUnstructured`.

    A tensor that has `importance_scores` is ranked by them instead of by its own values.
    """
    places = [(module, name) for module, name in parameters]
    ranked = [(importance_scores or {}).get(place, getattr(*place)) for place in places]
    masks = [_mask(*place) for place in places]
    if [values.shape for values in ranked] != [mask.shape for mask in masks]:
        raise ValueError("importance scores must have the shape of the tensor that they rank")
    scores = ops.cat([pruning_method(values).flatten() for values in ranked])
    kept = _survivors(scores, ops.cat([mask.flatten() for mask in masks]), amount)
    parts = kept.split([mask.numel() for mask in masks])
    for place, mask, part in zip(places, masks, parts, strict=True):
        custom_from_mask(*place, part.view_as(mask))


def l1_unstructured(
    module: M, name: str, amount: float, importance_scores: Tensor | None = None
) -> M:
    """Prune the smallest entries, or those with the smallest `importance_scores`."""
    place: tuple[Module, str] = module, name
    given = None if importance_scores is None else {place: importance_scores}
    global_unstructured([place], L1Unstructured, given, amount=amount)
    return module


def random_unstructured(module: M, name: str, amount: float) -> M:
    """Prune entries at random."""
    global_unstructured([(module, name)], RandomUnstructured, amount=amount)
    return module


def _prune_slices(
    module: M, name: str, amount: float, dim: int, score: Callable[[Tensor], Tensor]
) -> M:
    weight, mask = (x.movedim(dim, 0) for x in (getattr(module, name), _mask(module, name)))
    kept = _survivors(score(weight.flatten(1)), mask.flatten(1).any(1), amount)
    return custom_from_mask(module, name, kept.view(-1, *[1] * (mask.ndim - 1)).movedim(0, dim))


def ln_structured(module: M, name: str, amount: float, n: float, dim: int) -> M:
    """Prune the slices along `dim` that have the smallest `n`-norms."""
    return _prune_slices(module, name, amount, dim, lambda rows: rows.norm(n, 1))


def random_structured(module: M, name: str, amount: float, dim: int) -> M:
    """Prune slices along `dim` at random."""
    return _prune_slices(module, name, amount, dim, lambda rows: ops.rand(len(rows)))


def _hook_key(module: Module, name: str | None = None) -> int | None:
    hooks = module._forward_pre_hooks.items()
    return next((k for k, h in hooks if isinstance(h, _Masking) and name in (None, h.name)), None)


def is_pruned(module: Module) -> bool:
    """Whether this module or any below it has a mask."""
    return any(_hook_key(part) is not None for part in module.modules())


def remove(module: M, name: str) -> M:
    """Drop the mask. The parameter keeps its zeros, but training may move them again."""
    if _hook_key(module, name) is None:
        raise ValueError(f"'{name}' of {type(module).__name__} is not pruned")
    original = module.get_parameter(f"{name}_orig")
    original.data = getattr(_Masking.remove(module, name, "orig", "mask"), name).data
    setattr(module, name, original)  # the same object, since an optimizer may hold it
    return module


_absent.explain(__name__)
