"""A trial: one candidate, trained on one fold."""

import copy
import dataclasses
import functools
import gc
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tinyreg._nested import is_nest, leaves, map_leaves
from tinyreg._tensor import Tensor
from tinyreg.nn import Module
from tinyreg.nn.modes import end_training
from tinyreg.ops.base import dtypes
from tinyreg.ops.random import streams
from tinyreg.optim import Optimizer, lr_scheduler
from tinyreg.regularizers import Regularizer
from tinyreg.regularizers.catalogue.stopping import NEVER_FINITE, EarlyStopping, is_scorer_name
from tinyreg.selection.candidates import Candidate
from tinyreg.selection.splitting.folds import Fold
from tinyreg.selection.splitting.rows import spread_sample, take
from tinyreg.training import DivergenceError, History, fit, predict
from tinyreg.training.lazy import LazyRows
from tinyreg.training.unlabeled import usable_rows
from tinyreg.training.weighting import in_proportion


class Trial(NamedTuple):
    """The outputs on the held-out rows, the weights and the history, or else why there are none."""

    outputs: Any
    state: dict[str, Any]
    history: History
    seed: int
    failure: str | None = None


def first_failure(trials: Sequence[Trial]) -> str | None:
    """Why the first of these trials to fail did so, if one did."""
    return next((trial.failure for trial in trials if trial.failure), None)


@dataclasses.dataclass
class Problem:
    """All that a worker needs, beside a candidate and a fold.

    `curves` scores the held-out rows after every epoch, even if the recipe has no need of it.
    `extras` join every recipe. With `weights`, each epoch draws its rows in proportion to them.
    """

    make_model: Callable[[], Module]
    x: Any
    y: Any
    loss: Any
    capture: bool | None = None
    curves: bool = False
    extras: Sequence[Regularizer] = ()
    weights: np.ndarray | None = None
    default_dtype: Any = dataclasses.field(default_factory=dtypes.get_default_dtype)
    unlabeled: Any = None

    def rows(self, rows: np.ndarray) -> tuple[Any, Any]:
        """The inputs and targets of some rows."""
        return take(self.x, rows), take(self.y, rows)

    def unlabeled_for(self, candidate: Candidate, fold: Fold) -> Any:
        """The unlabelled rows without copies of the held-out ones, if the recipe uses any."""
        if self.unlabeled is None or not candidate.uses_unlabeled:
            return None
        held_out = [take(self.x, fold.held_out)] if len(fold.held_out) else []
        return take(self.unlabeled, usable_rows(self.unlabeled, held_out))

    def set_up(self, candidate: Candidate, fold: Fold) -> tuple[Module, Optimizer, Any]:
        """A new model with its optimizer and scheduler."""
        model = build(candidate.make_model or self.make_model, fold.seed)
        optimizer = candidate.optimizer(model.parameters())
        return model, optimizer, candidate.scheduler(optimizer) if candidate.scheduler else None

    def train(self, candidate: Candidate, fold: Fold) -> Trial:
        """Run a trial, and let it raise."""
        try:
            model, history = self.fit(candidate, fold)
        except DivergenceError as error:
            if not self.curves or error.args != (NEVER_FINITE,):
                raise
            # The loss may be undefined on the held-out rows, as a ranking loss is on one class.
            # Train again without a validation curve.
            return dataclasses.replace(self, curves=False).train(candidate, fold)
        outputs = np.empty(0)
        if len(fold.held_out):
            outputs = _outputs(model, take(self.x, fold.held_out), fold.seed)
        if not all((part < np.inf).all() for part in leaves(outputs)):  # a log may be −∞
            raise DivergenceError("the outputs on the held-out rows are not finite")
        return Trial(outputs, dict(model.state_dict()), history, fold.seed)

    def fit(self, candidate: Candidate, fold: Fold) -> tuple[Module, History]:
        """A newly trained model, and its history."""
        model, optimizer, scheduler = self.set_up(candidate, fold)
        weights, held = None, fold.held_out
        if self.weights is not None:
            weights, held = self.weights[fold.train], in_proportion(held, self.weights[held])
        validates = self.curves or candidate.needs_validation
        validates |= isinstance(scheduler, lr_scheduler.ReduceLROnPlateau)
        history = fit(
            model,
            self.rows(fold.train),
            loss=own_copy(self.loss),
            optimizer=optimizer,
            epochs=candidate.epochs,
            regularizers=(*candidate.regularizers, *self.extras),
            validation=self.rows(held) if validates and len(held) else None,
            unlabeled=self.unlabeled_for(candidate, fold),
            sample_weight=weights,
            batch_size=candidate.batch_size,
            scheduler=scheduler,
            metrics=monitored_scorers(candidate.regularizers),
            seed=fold.seed,
            capture=self.capture,
            progress=False,
        )
        if isinstance(self.x, LazyRows):
            # Reference cycles hold a finished run's buffers, which are large for such a table.
            # Python's collector counts objects, not bytes, so it would let them pile up.
            gc.collect()
        return model, history

    def attempt(self, candidate: Candidate, fold: Fold) -> Trial:
        """Run a trial, perhaps in another process, and report a failure in place of raising."""
        if dtypes.get_default_dtype() != self.default_dtype:
            dtypes.set_default_dtype(self.default_dtype)
        try:
            return self.train(candidate, fold)
        except Exception as error:
            diverged = isinstance(error, DivergenceError)
            failure = f"{'diverged' if diverged else f'raised {type(error).__name__}'}: {error}"
            history: Any = getattr(error, "history", History())
            return Trial(np.empty(0), {}, history, fold.seed, failure)

    def model(self, candidate: Candidate, trial: Trial) -> Module:
        """The network that a trial trained, in evaluation mode."""
        model = build(candidate.make_model or self.make_model, trial.seed)
        model.load_state_dict(trial.state)
        return end_training(model)

    def restored(self, candidate: Candidate, trial: Trial) -> Trial:
        """A stored trial with its outputs in the model's form, since files keep no named tuples."""
        if not is_nest(trial.outputs):
            return trial
        form = _outputs(self.model(candidate, trial), spread_sample(self.x, 4), trial.seed)
        return trial._replace(outputs=map_leaves(lambda _, kept: kept, form, trial.outputs))


def _outputs(model: Module, x: Any, seed: int) -> Any:
    with streams.drawing_from(streams.stream(seed, "prediction")):
        return map_leaves(Tensor.numpy, predict(model, x, capture=False))


def monitored_scorers(recipe: Sequence[Regularizer]) -> list[str]:
    """The scikit-learn scorers that early stopping watches. `fit` always measures accuracy."""
    monitors = (part.monitor for part in recipe if isinstance(part, EarlyStopping))
    names = (monitor.removeprefix("validation_") for monitor in monitors)
    return [name for name in names if name != "accuracy" and is_scorer_name(name)]


def own_copy(loss: Any) -> Any:
    """A copy of the loss, so that a loss with state carries none from one use to the next."""
    try:
        return copy.deepcopy(loss)
    except (TypeError, RuntimeError) as error:
        raise TypeError(
            f"each trial needs its own copy of the loss, and copy.deepcopy failed ({error}): pass "
            "a new one, or share it on purpose with `lambda output, target: loss(output, target)`"
        ) from error


def build(make_model: Callable[[], Module], seed: int) -> Module:
    """The model whose initial weights follow from `seed`, whichever thread makes it."""
    if isinstance(make_model, Module) or not callable(make_model):
        raise TypeError(
            "each trial needs its own model: pass a function that makes one, such as "
            f"`lambda: nn.Sequential(...)`, not a {type(make_model).__name__}"
        )
    with streams.drawing_from(streams.Generator().manual_seed(seed)):
        model = make_model()
    if not isinstance(model, Module):
        raise TypeError(f"make_model must return a tinyreg.nn.Module, not {model!r}")
    return model


def isolated(make_model: Callable[[], Module], seed: int) -> Callable[[], Module]:
    """A `make_model` whose models have nothing in common, so that no trial can affect another."""
    first, second = build(make_model, seed), build(make_model, seed)
    if any(p.requires_grad for p in set(first.parameters()) & set(second.parameters())):
        raise ValueError(
            "make_model returned the same weights twice: build the layers inside it, "
            "or return copy.deepcopy(model)"
        )
    weights = [[p._array.tobytes() for p in model.parameters()] for model in (first, second)]
    if weights[0] != weights[1]:
        warnings.warn(
            "make_model gave different weights for one seed, so candidates will not start alike "
            "and the study cannot be repeated: draw them with tinyreg, not NumPy or random",
            stacklevel=2,
        )
    # Even a frozen part has hooks, a mode, and statistics that would carry rows between folds.
    shared = {*first.modules(), *first.buffers()} & {*second.modules(), *second.buffers()}
    return functools.partial(_copy_of, make_model) if shared else make_model


def _copy_of(make_model: Callable[[], Module]) -> Module:
    return copy.deepcopy(make_model())
