"""`attach`: connects a recipe to a training loop.

Each event of the loop arrives here. The `Runner` computes it, and the `Observer` hears about it.
"""

import contextlib
import copy
import functools
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any, Self

from tinyreg._nested import count_rows
from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import Hook, mark_edited
from tinyreg.autograd.modes import mode
from tinyreg.nn import Module
from tinyreg.ops.random import streams
from tinyreg.optim.optimizer import Optimizer, register_optimizer_step_pre_hook
from tinyreg.regularizers import snapshots
from tinyreg.regularizers.protocol import (
    LAYER_STAGES,
    LOSS_STAGES,
    UPDATE_STAGES,
    Criterion,
    InactiveError,
    flatten,
    scheduled,
)
from tinyreg.regularizers.runtime import hooks, recipes
from tinyreg.regularizers.runtime.changes import Outline, follow_changes
from tinyreg.regularizers.runtime.observer import Observer
from tinyreg.regularizers.runtime.other_optimizers import OtherOptimizers
from tinyreg.regularizers.runtime.runner import Runner
from tinyreg.regularizers.site import Watcher
from tinyreg.replay import Replayer, replayer_of, state

_attached: weakref.WeakValueDictionary[int, Module] = weakref.WeakValueDictionary()
_reminders: weakref.WeakKeyDictionary[Optimizer, Hook] = weakref.WeakKeyDictionary()


def attach(
    model: Module, optimizer: Optimizer, recipe: Any, *, seed: int | None = None
) -> "Attachment":
    """Apply a recipe for the length of a `with` block.

    Each regularizer draws from its own stream of `seed`; without one, `manual_seed` decides.
    """
    attachment = Attachment(model, optimizer, recipe, seed)
    if attachment.recipe and isinstance(optimizer, Optimizer) and optimizer not in _reminders:
        _reminders[optimizer] = optimizer.register_step_pre_hook(_remind_of_block)
    return attachment


class Attachment:
    """A recipe at work. `output`, `data_loss` and `last_penalty` are those of the last `loss`.

    The data loss is that of the batch as it was trained on (augmented, mixed, smoothed), without
    penalties or extra passes.
    """

    output: Any
    data_loss: Any
    last_penalty: Any
    _read_in_steps = ()  # its hooks do their work outside every replay: see `replay.world`

    def __init__(self, model: Module, optimizer: Optimizer, recipe: Any, seed: int | None) -> None:
        if not isinstance(model, Module) or not hasattr(optimizer, "param_groups"):
            raise TypeError(
                "attach takes a model, its optimizer and a recipe, "
                f"not a {type(model).__name__} and a {type(optimizer).__name__}"
            )
        seed = streams.current.generator.draw_seed() if seed is None else seed
        self.model, self.optimizer, self.recipe = model, optimizer, list(flatten(recipe))
        recipes.check_recipe(self.recipe)
        self.runner = runner = Runner(model, optimizer, self.recipe, seed)
        self.sites = runner.sites
        for site in self.sites:
            recipes.check_started(site)
        recipes.require_step_size(optimizer, self.sites)
        self.observer = Observer(runner)
        self._outline = Outline(model)
        runner.has_buffers, runner.after_restart = self._outline.has_buffers, self._hook_layers_anew
        self._changes_input = bool(runner.sites_at("batch", "objective", "layer_input"))
        self._changes_input |= any(regularizer.uses_unlabeled for regularizer in self.recipe)
        self._handles: contextlib.ExitStack | None = None
        self._layer_hooks: list[Hook] = []
        self.replayers = {name: Replayer() for name in ("loss", "call", "penalty", "step")}
        self._has_update_stages = isinstance(optimizer, Optimizer) and bool(
            runner.sites_at(*UPDATE_STAGES)
        )
        self._joined = False
        self.forget()

    # One step

    def loss(
        self, criterion: Criterion, input: Any, target: Any, *, unlabeled: Any = None
    ) -> Tensor:
        """Augment a batch, run the model on it, and return the data loss plus the penalties.

        `unlabeled` is a batch of further inputs, for regularizers such as `Consistency`.
        A tuple or a dict of inputs gives `model(*input)` or `model(**input)`.
        """
        self._require_attached()
        if unlabeled is not None:
            recipes.require_use_of_unlabeled(self.recipe)
            if count_rows(unlabeled) == 0:  # a mean over it would be NaN
                raise ValueError("the unlabeled batch is empty: pass None to use the labelled rows")
        if mode.enabled:
            self.start_epoch()
        self.forget()
        runner, symbols = self.runner, self.runner.symbols
        watched = symbols.to_watch and self._changes_input and self.model.training
        if watched and not symbols.possible:
            run = functools.partial(
                runner.training_pass, criterion, target=target, unlabeled=unlabeled
            )
            result = symbols.watching(run, input, runner.generators())
        else:
            if watched:
                symbols.look_at(input)
            args = (criterion, input, target) + (unlabeled,) * (unlabeled is not None)
            result = self._replayed("loss", runner.training_pass, args, {})
        _, self.output, self.data_loss, self.last_penalty, _, _ = result
        return self.observer.after_pass(result)

    def _before_update(self, has_closure: bool = True) -> None:
        self.observer.before_update()
        if not self.observer.first_pass:  # otherwise `loss` has just looked at the model
            self._follow_model()
        self.runner.start_epoch()
        self.runner.read_rates()
        optimizer = self.optimizer
        # With no other hook or closure between them, the stages and the update are replayed as one.
        joined = self._has_update_stages and not has_closure and state.outermost
        self._joined = joined and len(optimizer._pre_hooks) == len(optimizer._post_hooks) == 1
        if self._joined:
            optimizer._with_stages = self._replayed_update
        else:
            self.runner.before_update()

    def _replayed_update(self, step: Callable[[Optimizer], Any], kind: Hashable) -> Any:
        return self.replayers["step"].update(
            self, self._update, (step,), (step, kind), self._roots_of_update, self.read_afresh
        )

    def _update(self, step: Callable[[Optimizer], Any]) -> Any:
        self.runner.before_update()
        result = step(self.optimizer)
        self.runner.after_update()
        return result

    def _after_update(self, optimizer: Optimizer, args: Any, kwargs: Any) -> None:
        self.observer.after_update()
        if not self._joined:
            self.runner.after_update()

    def penalty(self) -> Tensor:
        """The sum of the penalties, for a loop that runs its own forward pass."""
        self._require_attached()
        self.start_epoch()
        total, every_penalty = self._replayed("penalty", self.runner.penalty, (None,), {})
        self.runner.drop_notes()
        return self.observer.after_penalty(total, every_penalty)

    def line_up_targets(self, line_up: Callable[[Any, Any], Any]) -> None:
        """Have each pass give the loss `line_up(output, target)` in place of its targets."""
        self.runner.line_up = line_up

    def forget(self) -> None:
        """Let go of the last pass's tensors."""
        self.output = self.data_loss = self.last_penalty = None
        self.runner.drop_notes()

    # What a replay must know

    def _replayed(self, name: str, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        if not state.outermost:
            return function(*args, **kwargs)
        training, roots = self.model.training, self._roots_of_pass
        return self.replayers[name].call(self, function, args, kwargs, training, roots, scheduled)

    def roots(self, *stages: str) -> dict[str, Any]:
        """The model and the sites that act at some stages, from which their world is reached."""
        sites = self.runner.sites_at(*stages)
        names = [type(site.regularizer).__name__ for site in sites]
        names = [f"{name} {i}" if name in names[:i] else name for i, name in enumerate(names)]
        return {"model": self.model, **dict(zip(names, sites, strict=True))}

    def read_afresh(self, value: Any) -> Iterable[str]:
        """The settings of regularizers and of the optimizer that replays find in arrays."""
        own = isinstance(self.optimizer, Optimizer)
        return scheduled(value) or (self.optimizer._read_afresh(value) if own else ())

    def _show_replayers(self) -> None:
        """Let `explain` find them from the model and the optimizer."""
        for name, replayer in self.replayers.items():
            owner = self.optimizer if name == "step" else self.model
            if isinstance(owner, Module | Optimizer):
                replayer_of(owner).notes[f"the attached recipe's {name}"] = replayer

    def _roots_of_pass(self) -> dict[str, Any]:
        return self.roots(*LOSS_STAGES, *LAYER_STAGES) | {"runner": self.runner}

    def _roots_of_update(self) -> dict[str, Any]:
        return self.roots(*UPDATE_STAGES) | {"runner": self.runner, "optimizer": self.optimizer}

    # Epochs

    @property
    def epoch(self) -> int:
        """The number of finished epochs."""
        return self.runner.epoch

    @property
    def best_epoch(self) -> int | None:
        """The epoch whose weights early stopping keeps, if it has chosen one."""
        states = (site.state for site in reversed(self.sites))
        return next((state["best_epoch"] for state in states if "best_epoch" in state), None)

    def start_epoch(self) -> None:
        """Catch up with changes of the model, and begin an epoch if none is under way."""
        self._follow_model()
        self.runner.start_epoch()

    def refresh(self) -> None:
        """Bring strengths and learning rates up to date, in the memory that replays read."""
        self.start_epoch()
        self.runner.read_rates()

    def evaluating(self) -> contextlib.AbstractContextManager[None]:
        """Evaluation mode, without a graph, and with the averaged weights if there are any."""
        self._require_attached()
        return self._showing_average() if self.runner.at["present"] else self.runner.evaluating()

    def end_epoch(self, validation_loss: Any = None, **scores: Any) -> bool:
        """Report a finished epoch, which advances schedules. True: stop training.

        Other validation scores go by name, as in `end_epoch(loss, auc=0.9)`. The first argument may
        also be a dict of them all, such as `evaluate` returns.
        """
        self._require_attached()
        if isinstance(validation_loss, Mapping):
            scores = {**validation_loss, **scores}
        elif validation_loss is not None:
            scores = {"loss": validation_loss, **scores}
        self.observer.end_epoch(validated=any(map(_is_of_validation, scores)))
        return self.runner.end_epoch(
            {name: float(s.item() if isinstance(s, Tensor) else s) for name, s in scores.items()}
        )

    @contextlib.contextmanager
    def _showing_average(self) -> Iterator[None]:
        with self.runner.evaluating():
            self.observer.average_was_shown = True
            yield

    # Checkpoints

    def state_dict(self) -> dict[str, Any]:
        """A copy of the epoch, and of each regularizer's state and random stream."""
        sites = [
            {
                "kind": type(site.regularizer).__name__,
                "stream": site.generator.get_state(),
                "state": copy.deepcopy(site.state),
            }
            for site in self.sites
        ]
        return {"epoch": self.epoch, "sites": sites}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Continue from a `state_dict()` of the same recipe."""
        saved = [entry["kind"] for entry in state_dict["sites"]]
        if saved != (own := [type(regularizer).__name__ for regularizer in self.recipe]):
            raise ValueError(f"this state is that of the recipe {saved}, and not of {own}")
        for site, entry in zip(self.sites, state_dict["sites"], strict=True):
            site.generator.set_state(entry["stream"])
            snapshots.refilled(site.state, entry["state"])
        self.runner.epoch, self.runner.epoch_started = state_dict["epoch"], False

    # The block and its hooks

    def __enter__(self) -> Self:
        if id(self.model) in _attached:
            raise RuntimeError(
                "a recipe is attached to this model already: put all the regularizers in one "
                "list, and call fit or monte_carlo with a recipe only after the `with` block"
            )
        _drop_reminder(self.optimizer)
        self._grad_enabled, self.runner.ending = mode.enabled, False
        with contextlib.ExitStack() as handles:
            _attached[id(self.model)] = self.model
            handles.callback(_attached.pop, id(self.model))
            if self.runner.sites_at(*LOSS_STAGES, *LAYER_STAGES, *UPDATE_STAGES):
                self._others = OtherOptimizers(self.runner, self.observer)
                handles.enter_context(self._others.handles)
                handles.enter_context(self.optimizer.register_step_pre_hook(self._on_step))
                handles.enter_context(self.optimizer.register_step_post_hook(self._after_update))
                handles.enter_context(register_optimizer_step_pre_hook(self._on_any_step))
            handles.callback(self._unhook_layers)
            self._hook_layers()
            self._show_replayers()
            self._handles = handles.pop_all()
        return self

    def __exit__(self, error: type[BaseException] | None, *details: object) -> None:
        handles, self._handles = self._require_attached(), None
        handles.close()
        for replayer in self.replayers.values():
            replayer.recordings = {}
        if error:  # Ctrl-C may have cut short the exit of a `no_grad` block
            mode.enabled = self._grad_enabled
        runner = self.runner
        runner.stand_ins.undo()
        try:
            if error is None:  # before `present`, whose edits would look like training
                runner.ending = True
                self.observer.end_block()
        finally:
            self._finish()

    def _finish(self) -> None:
        """Leave in the model what the user should get, however the block ended."""
        runner = self.runner
        try:
            runner.run("present")
        finally:
            runner.run("finish")
            for site in runner.at["present"]:
                for weight in site.selection.weights.values():
                    mark_edited(weight)

    def __repr__(self) -> str:
        _drop_reminder(self.optimizer)  # it was made to be looked at
        return "\n".join(map(repr, self.sites)) or "no regularizers"

    def _require_attached(self) -> contextlib.ExitStack:
        if self._handles is None:
            raise RuntimeError(
                "the recipe is off outside its block: use `with attach(...) as active:`"
            )
        return self._handles

    def _on_step(self, optimizer: Optimizer, args: Any, kwargs: Any) -> Any:
        if args or kwargs:  # there may be a closure
            return hooks.ahead_of_update(self._before_update, args, kwargs)
        return self._before_update(has_closure=False)

    def _on_any_step(self, optimizer: Optimizer, args: Any, kwargs: Any) -> Any:
        return None if optimizer is self.optimizer else self._others.join(optimizer, args, kwargs)

    def _hook_layers(self) -> None:
        runner = self.runner
        watchers = [watcher for site in self.sites for watcher in site.selection.watchers]
        for site in (in_layers := runner.sites_at(*LAYER_STAGES)):
            before: Watcher = functools.partial(runner.before_layer, site)
            after: Watcher = functools.partial(runner.after_layer, site)
            before = before if site in runner.at["layer_input"] else None
            after = after if site in runner.at["layer_output"] else None
            watchers += [(layer, before, after) for layer in site.layers.values()]
        if in_layers:
            watchers.append((self.model, self._before_own_call, self._after_own_call))
            vars(self.model)["_around"] = hooks.Transient(self._own_call)
        self.observer.watch_layers()
        hooks.register(watchers, self._layer_hooks)

    def _unhook_layers(self) -> None:
        vars(self.model).pop("_around", None)
        while self._layer_hooks:
            self._layer_hooks.pop().remove()

    def _hook_layers_anew(self) -> None:
        if self._layer_hooks:
            self._unhook_layers()
            self._hook_layers()

    def _own_call(self, model: Module, args: Any, kwargs: Any) -> tuple[Any] | None:
        """Does the work of the next two hooks outside the call, which can then be replayed."""
        if self.runner.in_pass or model is not self.model:  # a shallow copy shares this hook
            return None
        self._before_own_call(model, args, kwargs)
        output, calls = self._replayed("call", self.runner.own_call, args, kwargs)
        self.runner.calls |= calls
        self.observer.after_forward(output)
        return (output,)

    def _before_own_call(self, model: Module, args: Any, kwargs: Any) -> None:
        """For a loop that calls the model itself."""
        if model.training and not self.runner.in_pass:
            # Other parameters alone do not count here: `functional_call` swaps them for a while.
            if not self._outline.holds() and set(model.modules()) != self._outline.layers:
                self._follow_model()
            self.runner.start_epoch()

    def _after_own_call(self, model: Module, args: Any, kwargs: Any, output: Any) -> None:
        if not self.runner.in_pass:
            self.observer.after_forward(output)

    def _follow_model(self) -> None:
        """Take in the layers and parameters that were added, replaced or unfrozen."""
        if not self.sites or self._outline.holds():
            return
        old, new = self._outline, Outline(self.model)
        follow_changes(self.runner, old, new)
        if old.members != new.members:
            self._hook_layers_anew()
        self._outline, self.runner.has_buffers = new, new.has_buffers


def _is_of_validation(name: str) -> bool:
    return not name.startswith("train_") and name not in ("penalty", "learning_rate")


def _remind_of_block(optimizer: Optimizer, *call: Any) -> None:
    _drop_reminder(optimizer)
    raise InactiveError(
        "this step is without the recipe that was attached for its optimizer, which acts only in "
        "its block: train inside `with attach(...) as active:`"
    )


def _drop_reminder(optimizer: Optimizer) -> None:
    if isinstance(optimizer, Optimizer) and (reminder := _reminders.pop(optimizer, None)):
        reminder.remove()
