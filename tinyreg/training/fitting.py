"""`fit`: checks its arguments, builds a `Run` and starts it."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal

from tinyreg import _nested
from tinyreg._arguments import flag, optional_count, require_count
from tinyreg._tensor import Tensor
from tinyreg.autograd import enable_grad
from tinyreg.nn import Module
from tinyreg.nn.layers.batch_norm import BatchNorm
from tinyreg.nn.locking import ModelLock
from tinyreg.nn.modes import end_training
from tinyreg.ops.random import streams
from tinyreg.optim import Optimizer
from tinyreg.regularizers import Attachment
from tinyreg.regularizers.runtime.recipes import require_use_of_unlabeled
from tinyreg.training.arrays import Converter
from tinyreg.training.batches import Rows, Stream, is_pair, source
from tinyreg.training.checkpoints import Checkpoint
from tinyreg.training.history import History
from tinyreg.training.identity import Identity
from tinyreg.training.metrics import Metrics
from tinyreg.training.run import Callback, Run
from tinyreg.training.unlabeled import Unlabeled, as_tables
from tinyreg.training.weighting import WeightedOrder, Weights, weigh
from tinyreg.utils.data import Dataset, IterableDataset


def fit(
    model: Module,
    data: Any,
    *,
    loss: Callable[..., Tensor],
    optimizer: Optimizer,
    epochs: int,
    regularizers: Any = (),
    validation: Any = None,
    unlabeled: Any = None,
    sample_weight: Any = None,
    batch_size: int | None = None,
    shuffle: bool = True,
    scheduler: Any = None,
    scheduler_step: Literal["epoch", "batch"] | None = None,
    metrics: Metrics | None = None,
    callbacks: Callback | Iterable[Callback] | None = None,
    seed: int | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    resume_anyway: bool = False,
    capture: bool | None = None,
    progress: bool | None = None,
) -> History:
    """Train `model`, and leave it in evaluation mode.

    Inner layers that you put in evaluation mode stay in it, and so does frozen batch norm.

    data, validation: a pair (x, y) of arrays, tensors, lists or data frames; a `Dataset`; or an
        iterable of batches, such as a `DataLoader`. If x is a tuple or a dict of arrays, the call
        is `model(*x)` or `model(**x)`. Several outputs or targets reach the loss whole.
    unlabeled: further inputs without targets, for regularizers such as `Consistency`. Copies of
        validation rows are left out.
    sample_weight: a weight for each training row. Whole numbers count as copies of the row, and
        other weights decide how often an epoch draws it.
    batch_size, shuffle: how a pair or a data set is cut into batches, of 32 by default.
    scheduler: steps after each epoch, or each batch if it is cyclic; `scheduler_step` overrides.
    metrics: functions of (output, target) by name, or names of scikit-learn's scorers. They score
        each whole set after each epoch.
    callbacks: functions that get the `History` after each epoch. A true result stops the run.
    seed: decides batch order, regularizers and random layers. Without it, `manual_seed` does.
    checkpoint: a file to save to as the run goes, and to continue from if it is there.
    resume_anyway: continue from the checkpoint although the code, data or settings have changed.
    capture: by default a step is recorded once and replayed wherever no program could tell. False
        never records. True promises that your own code does the same on every step.
    progress: whether to show a bar. By default one appears on long runs.

    If training ends with an exception, its attribute `history` holds the finished epochs.
    """
    require_count(epochs, "epochs")
    shuffle, resume_anyway = flag(shuffle, "shuffle"), flag(resume_anyway, "resume_anyway")
    progress = None if progress is None else flag(progress, "progress")
    _check_optimizer(model, optimizer, scheduler)
    converter = Converter(model, loss)
    cut_here = is_pair(data, converter) or isinstance(data, Dataset)
    if not (shuffle or cut_here):
        raise ValueError("the data comes in batches already: leave shuffle out")
    if (epochs > 1 or metrics) and (isinstance(data, Iterator) or isinstance(validation, Iterator)):
        raise ValueError("an iterator is spent after one epoch: pass a list or a DataLoader")
    used_seed = streams.current.generator.draw_seed() if seed is None else seed
    order, layers = streams.stream(used_seed, "order"), streams.stream(used_seed, "layers")
    smallest = 2 if any(isinstance(module, BatchNorm) for module in model.modules()) else 1
    size = optional_count(batch_size, "batch_size") or (32 if cut_here else None)
    batches = source(data, converter, "training", size, order, shuffle, smallest)
    scored = {}
    if metrics:
        scored["train"] = source(data, converter, "training", generator=streams.Generator())
    if unlabeled is not None and isinstance(validation, Iterator):
        validation = list(validation)  # it is also searched for copies
    if sample_weight is not None:
        weights = Weights(sample_weight, _count_rows(data, batches, cut_here))
        weigh(batches, WeightedOrder(weights, shuffle, fixed=False), order)
        if metrics:
            weigh(scored["train"], WeightedOrder(weights, False, fixed=True), streams.Generator())
    if validation is not None:
        scored["validation"] = source(validation, converter, "validation")
        _check_widths(batches, scored["validation"], converter)
    active = Attachment(model, optimizer, regularizers, used_seed)
    run = Run(active, loss, batches, scored, metrics, capture)
    run.schedule(scheduler, scheduler_step)
    run.call_back(callbacks)
    if unlabeled is not None:
        require_use_of_unlabeled(active.recipe)
        like = batches.arrays[0] if batches.arrays else None
        tables = as_tables(unlabeled, converter, like, keep_sparse=True)
        draws = streams.stream(used_seed, "unlabeled")
        run.unlabeled = Unlabeled(tables, scored.get("validation"), draws)
    if checkpoint is not None:
        both = {"model": model, "optimizer": optimizer, "scheduler": scheduler}
        parts = {"regularizer state": active, "run": run, "order": order, "layers": layers}
        parts["loader"] = getattr(data, "generator", None)
        parts["loss"] = loss if isinstance(loss, Module) else None
        settings = {
            "loss": loss,
            "regularizers": active.recipe,
            "metrics": metrics or {},
            "batch_size": size,
            "shuffle": shuffle,
            "scheduler_step": scheduler_step,
            "seed": seed,
            "data": batches.arrays if is_pair(data, converter) else data,
            "validation": scored["validation"].arrays
            if is_pair(validation, converter)
            else validation,
        }
        if sample_weight is not None:
            settings["sample_weight"] = weights.copies, weights.ratios
        if run.callbacks:
            settings["callbacks"] = run.callbacks
        if run.unlabeled:
            parts["unlabeled"], settings["unlabeled"] = draws, tables
        identity = Identity(both | settings, streams.current.generator)
        run.checkpoint = Checkpoint(checkpoint, both | parts, identity)
    with ModelLock(model, training=True), contextlib.ExitStack() as afterwards:
        afterwards.callback(end_training, model)
        if run.checkpoint:
            run.set_modes()  # the checkpoint compares the layers' modes too
            run.checkpoint.open(epochs, resume_anyway)
            afterwards.callback(run.checkpoint.close)
        afterwards.callback(optimizer.zero_grad)
        try:
            with streams.drawing_from(layers), enable_grad(), active:
                run.train(epochs, progress)
        except BaseException as error:
            error.history = run.history  # type: ignore[attr-defined]
            raise
    return run.history


def _count_rows(data: Any, batches: Rows | Stream, cut_here: bool) -> int:
    if not cut_here or isinstance(data, IterableDataset):
        raise ValueError(
            "sample_weight needs rows that fit can index: pass a pair (x, y) or a Dataset, "
            "or give your DataLoader a WeightedRandomSampler"
        )
    return len(
        batches.order if isinstance(batches, Rows) and isinstance(data, tuple | list) else data
    )


def _check_widths(training: Rows | Stream, validation: Rows | Stream, converter: Converter) -> None:
    """Raise if the sets have other parts, or tables of other widths. Images and sequences may."""
    if not (training.arrays and validation.arrays):
        return
    for side, noun in enumerate(("input", "target")):
        ours, theirs = (dict(_nested.named_leaves(s.arrays[side])) for s in (training, validation))
        # Inputs may be given by position in one set, and by name in the other.
        if len(ours) != len(theirs) or (noun == "target" and ours.keys() != theirs.keys()):
            names = [", ".join(_nested.part_name(noun, p) for p in s) for s in (theirs, ours)]
            raise ValueError(
                f"the validation data has {names[0]}, but the training data {names[1]}"
            )
        for path in ours if noun == "input" and not converter.takes_indices else ():
            shapes = ours[path].shape[1:], theirs.get(path, ours[path]).shape[1:]
            # A mask is as wide as its sequences are long.
            if shapes[0] != shapes[1] and all(len(t.shape) <= 2 for t in ours.values()):
                part = f" of {_nested.part_name(noun, path)}" if path else ""
                raise ValueError(
                    f"validation rows{part} have shape {shapes[1]}, but training rows {shapes[0]}"
                )


def _check_optimizer(model: Module, optimizer: Optimizer, scheduler: Any) -> None:
    if not isinstance(model, Module):
        raise TypeError(f"the model must be a tinyreg.nn.Module, not {model!r}")
    if not hasattr(optimizer, "param_groups"):
        raise TypeError(
            f"pass an optimizer such as optim.Adam(model.parameters()), not {optimizer!r}"
        )
    trained = {p for group in optimizer.param_groups for p in group["params"] if p.requires_grad}
    if trained.isdisjoint(model.parameters()):
        raise ValueError(
            "the optimizer holds no trainable parameter of this model: "
            "make it from model.parameters()"
        )
    if getattr(scheduler, "optimizer", optimizer) is not optimizer:
        raise ValueError("the scheduler belongs to another optimizer")
