"""`LRScheduler`, and the schedulers that are made of others."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import Any

from tinyreg.optim.optimizer import Optimizer


class LRScheduler:
    """The base of all schedulers. A subclass defines `get_lr`, from `last_epoch` and `base_lrs`."""

    _is_initial = False  # true during the step that the constructor takes
    _last_lr: list[float]

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self.optimizer = require_optimizer(optimizer)
        for group in optimizer.param_groups:
            if last_epoch == -1:
                group.setdefault("initial_lr", group["lr"])
            elif "initial_lr" not in group:
                raise KeyError(
                    f"resuming at last_epoch={last_epoch} needs 'initial_lr' in each parameter "
                    "group: load the optimizer's state first"
                )
        self.base_lrs = [group["initial_lr"] for group in optimizer.param_groups]
        self.last_epoch = last_epoch
        self._initial_step()

    def _initial_step(self) -> None:
        self._step_count, self._is_initial = 0, True
        self.step()
        self._is_initial = False

    def _rewind(self) -> None:
        """Take back the constructor's step."""
        self.last_epoch -= 1

    def get_lr(self) -> list[float]:
        """Compute each group's rate for `last_epoch`. To read the rates, use `get_last_lr`."""
        raise NotImplementedError(f"{type(self).__name__} has no get_lr method")

    def _get_closed_form_lr(self) -> list[float]:
        """The rates for `last_epoch`, whatever came before it."""
        return self.get_lr()

    def get_last_lr(self) -> list[float]:
        """Each group's rate, as the last step set it."""
        return self._last_lr

    def step(self, epoch: Any = None) -> None:
        """Set the rates for the next epoch, or for the given one."""
        self._step_count += 1
        if epoch is None:
            self.last_epoch += 1
            rates = self.get_lr()
        else:
            self.last_epoch = epoch
            rates = self._get_closed_form_lr()
        self._last_lr = rates = list(rates)
        for group, rate in zip(self.optimizer.param_groups, rates):  # noqa: B905
            group["lr"] = rate

    def state_dict(self) -> dict[str, Any]:
        """Everything but the optimizer and any functions."""
        return {name: value for name, value in vars(self).items() if name != "optimizer"}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Continue from a saved state. The rates themselves are in the optimizer's state."""
        vars(self).update(state_dict)


class _Composite(LRScheduler):
    def __init__(self, optimizer: Optimizer, schedulers: Sequence[LRScheduler]) -> None:
        for scheduler in schedulers:
            if not isinstance(scheduler, LRScheduler):
                raise TypeError(f"expected a scheduler, not {type(scheduler).__name__}")
            if hasattr(scheduler, "is_better"):
                raise ValueError("ReduceLROnPlateau needs a metric at each step: step it alone")
            if scheduler.optimizer is not optimizer:
                raise ValueError("schedulers that are combined must share one optimizer")
        self.optimizer, self._schedulers = optimizer, list(schedulers)

    def _rewind(self) -> None:
        for scheduler in self._schedulers:
            scheduler._rewind()

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"_schedulers": [s.state_dict() for s in self._schedulers]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        pairs = list(zip(self._schedulers, state_dict["_schedulers"], strict=True))
        super().load_state_dict(state_dict | {"_schedulers": self._schedulers})
        for scheduler, state in pairs:
            scheduler.load_state_dict(state)


class SequentialLR(_Composite):
    """Hands over from one scheduler to the next at each milestone."""

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        super().__init__(optimizer, schedulers)
        if len(milestones) != len(schedulers) - 1:
            raise ValueError(
                f"give one milestone between each two of the {len(schedulers)} schedulers, "
                f"not {list(milestones)}"
            )
        self._milestones, self.last_epoch = list(milestones), last_epoch + 1
        for group in optimizer.param_groups:
            group["lr"] = group["initial_lr"]
        self._rewind()
        self._initial_step()

    def _initial_step(self) -> None:
        self._schedulers[0]._initial_step()
        self._last_lr = self._schedulers[0].get_last_lr()

    def step(self, epoch: Any = None) -> None:
        """Step the scheduler whose turn it is."""
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        turn = bisect_right(self._milestones, self.last_epoch)
        scheduler, start = self._schedulers[turn], self._milestones[turn - 1] if turn else 0
        if epoch is None and self.last_epoch != start:
            scheduler.step()
        else:
            scheduler.step(self.last_epoch - start)
        self._last_lr = scheduler.get_last_lr()


class ChainedScheduler(_Composite):
    """Steps several schedulers at once, so that their factors multiply."""

    def __init__(
        self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None
    ) -> None:
        if not schedulers:
            raise ValueError("ChainedScheduler needs at least one scheduler")
        super().__init__(optimizer or schedulers[0].optimizer, schedulers)
        self._last_lr = [group["lr"] for group in self.optimizer.param_groups]

    def step(self, epoch: Any = None) -> None:
        """Step each scheduler in turn."""
        if epoch:
            raise TypeError("a chain of schedulers cannot jump to an epoch: call step()")
        for position, scheduler in enumerate(self._schedulers):
            if epoch is None:
                scheduler.step()
            elif position == 0:  # `SequentialLR` starts the chain from the initial rates
                scheduler.step(0)
            else:
                scheduler.last_epoch = -1
                scheduler._initial_step()
        self._last_lr = self._schedulers[-1].get_last_lr()


def require_optimizer(optimizer: Any) -> Optimizer:
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"a scheduler takes an Optimizer, not a {type(optimizer).__name__}")
    return optimizer


def per_group(optimizer: Optimizer, name: str, value: Any) -> list[Any]:
    """One value for each parameter group, from one for all or from a list."""
    count = len(require_optimizer(optimizer).param_groups)
    if not isinstance(value, list | tuple):
        return [value] * count
    if len(value) != count:
        raise ValueError(f"{name} has {len(value)} values for {count} parameter groups")
    return list(value)


def function_state(function: Any) -> dict[str, Any] | None:
    """The attributes of a callable object. A plain function has no state to save."""
    plain = function is None or hasattr(function, "__name__")
    return None if plain else dict(getattr(function, "__dict__", {}))
