"""Limited-memory BFGS (Nocedal and Wright, Numerical Optimization, chapters 3 and 7)."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tinyreg import tape
from tinyreg._arguments import require_choice
from tinyreg.autograd.graph import mark_edited
from tinyreg.autograd.modes import enable_grad
from tinyreg.optim.optimizer import Optimizer, Params


class _Point(NamedTuple):
    """The loss at some distance along a line."""

    distance: float
    loss: float
    slope: float
    grad: np.ndarray


class LBFGS(Optimizer):
    """A quasi-Newton method for smooth, full-batch problems.

    Each `step(closure)` makes up to `max_iter` moves. The closure clears the gradients, calls
    `backward` and returns the loss.
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        require_choice(line_search_fn, "line_search_fn", (None, "strong_wolfe"))
        max_eval = max_iter * 5 // 4 if max_eval is None else max_eval
        defaults = {"lr": lr, "max_iter": max_iter, "max_eval": max_eval}
        defaults |= {"tolerance_grad": tolerance_grad, "tolerance_change": tolerance_change}
        history = {"history_size": history_size, "line_search_fn": line_search_fn}
        super().__init__(params, {**defaults, **history})
        if len(self.param_groups) > 1:
            raise ValueError("LBFGS moves all parameters together: give it one group")

    @np.errstate(all="ignore")
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Minimize what `closure` returns, and return its first value."""
        if closure is None:
            raise TypeError("LBFGS evaluates the loss many times: call step(closure)")
        tape.prevent_replay("uses LBFGS")
        group = self.param_groups[0]
        state, tolerance = self.state[group["params"][0]], group["tolerance_change"]
        for name in ("n_iter", "func_evals"):
            state.setdefault(name, 0)
        budget = state["func_evals"] + group["max_eval"]

        def evaluate() -> tuple[Any, np.ndarray]:
            state["func_evals"] += 1
            loss = enable_grad()(closure)()
            grads = [
                p._grad._array if p._grad is not None else np.zeros_like(p._array)
                for p in group["params"]
            ]
            return loss, np.concatenate(grads, axis=None)

        def probe(distance: float) -> _Point:
            self._place(origin + distance * direction)
            loss, grad = evaluate()
            return _Point(distance, _number(loss), float(grad @ direction), grad)

        first_loss, grad = evaluate()
        loss = _number(first_loss)
        for moves_left in reversed(range(group["max_iter"])):
            if np.abs(grad).max() <= group["tolerance_grad"]:
                break
            state["n_iter"] += 1
            direction = _direction(grad, state, group["history_size"])
            caution = min(1, 1 / float(np.abs(grad).sum())) if state["n_iter"] == 1 else 1
            distance = float(group["lr"]) * caution
            start = _Point(0.0, loss, float(grad @ direction), grad)
            state["grad"], state["move"] = grad, distance * direction
            if start.slope > -tolerance:
                break
            origin = np.concatenate([p._array for p in group["params"]], axis=None)
            if group["line_search_fn"]:
                shortest = 1e-9 / float(np.abs(direction).max())
                end = _search(probe, start, distance, shortest, budget - state["func_evals"])
                state["move"] = end.distance * direction
                self._place(origin + state["move"])
            elif moves_left:
                end = probe(distance)
            else:  # the next step begins with an evaluation anyway
                self._place(origin + state["move"])
                break
            stalled = np.abs(state["move"]).max() <= tolerance or abs(end.loss - loss) < tolerance
            if stalled or state["func_evals"] >= budget:
                break
            loss, grad = end.loss, end.grad
        return first_loss

    def _place(self, weights: np.ndarray) -> None:
        for parameter in self.param_groups[0]["params"]:
            array = parameter._array
            array[...], weights = weights[: array.size].reshape(array.shape), weights[array.size :]
            mark_edited(parameter)


def _number(loss: Any) -> float:
    return float(loss.item() if hasattr(loss, "item") else loss)


def _direction(grad: np.ndarray, state: dict[str, Any], history_size: int) -> np.ndarray:
    """−H⁻¹·grad, with H estimated from how the gradient changed over the latest moves."""
    history = state.setdefault("history", [])
    if "move" in state:
        change = grad - state["grad"]
        if (curvature := float(change @ state["move"])) > 1e-10:
            history.append((state["move"], change, curvature))
            del history[:-history_size]
    direction, shares = -grad, []
    for move, change, curvature in reversed(history):
        shares.append(move @ direction / curvature)
        direction -= shares[-1] * change
    if history:
        _, change, curvature = history[-1]
        direction *= curvature / (change @ change)
    for move, change, curvature in history:
        direction += (shares.pop() - change @ direction / curvature) * move
    return direction


def _search(
    probe: Callable[[float], _Point], start: _Point, distance: float, shortest: float, tries: int
) -> _Point:
    """A point where the loss has fallen enough and the line is flat enough (strong Wolfe)."""
    best, beyond, near_edge = start, None, False  # a minimum lies between `best` and `beyond`
    for _ in range(max(tries, 0) + 1):
        point, previous = probe(distance), best
        enough = point.loss <= start.loss + 1e-4 * distance * start.slope
        if not enough or point.loss >= best.loss:
            beyond = point
        elif abs(point.slope) <= -0.9 * start.slope:
            return point
        else:
            if point.slope * (1 if beyond is None else beyond.distance - best.distance) >= 0:
                beyond = best
            best = point
        if beyond is None:
            least = distance + 0.01 * (distance - previous.distance)
            distance = _cubic_minimum(previous, point, least, 10 * distance)
            continue
        low, high = sorted((best.distance, beyond.distance))
        if high - low < shortest:
            break
        distance, margin = _cubic_minimum(best, beyond, low, high), (high - low) / 10
        inside = min(max(distance, low + margin), high - margin)
        # A point near an end barely shrinks the interval, so it is allowed only every other time.
        near_edge = inside != distance and low < distance < high and not near_edge
        distance = distance if near_edge else inside
    return best


def _cubic_minimum(a: _Point, b: _Point, low: float, high: float) -> float:
    """Where the cubic through two points is least, within bounds; their middle if nowhere."""
    width = b.distance - a.distance
    try:
        bend = a.slope + b.slope - 3 * (b.loss - a.loss) / width
        root = math.copysign(math.sqrt(bend * bend - a.slope * b.slope), width)
        found = b.distance - width * (b.slope + root - bend) / (b.slope - a.slope + 2 * root)
    except (ValueError, ZeroDivisionError):
        found = math.nan
    return (low + high) / 2 if math.isnan(found) else min(max(found, low), high)
