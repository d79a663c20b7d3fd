"""Regularizers that ask for the same prediction on a changed row, or under other noise."""

import functools
import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import field
from typing import Any, ClassVar

from tinyreg import _nested, tape
from tinyreg._tensor import Tensor
from tinyreg.autograd import grad, no_grad
from tinyreg.autograd.modes import mode
from tinyreg.nn.modes import evaluation_mode
from tinyreg.nn.tasks import option_of, task_of
from tinyreg.ops.elementwise.choices import where
from tinyreg.ops.random.tensors import randn_like
from tinyreg.ops.shape.joining import stack
from tinyreg.regularizers.catalogue.augmentation import Transforming
from tinyreg.regularizers.catalogue.batches import Shape, checked_shape, map_floats, require_floats
from tinyreg.regularizers.catalogue.noise import noisy
from tinyreg.regularizers.catalogue.targets import class_axis
from tinyreg.regularizers.inputs import with_parts
from tinyreg.regularizers.protocol import Batch, InactiveError, Pass, Regularizer
from tinyreg.regularizers.settings import Strength, UpTo
from tinyreg.regularizers.site import Site

PROBE = 0.01  # the length of the random step, as a share of the radius


def _rows(owner: Regularizer, site: Site, forward: Pass | None) -> Any:
    """The unlabelled rows, or else the labelled ones. None if this pass does not train."""
    if forward is None:
        raise InactiveError(f"{owner} needs the input: use active.loss(criterion, x, y)")
    if not (site.model.training and mode.enabled):
        return None
    return site.clean_input if site.unlabeled is None else site.unlabeled


class _Predictor:
    """Runs the model, and gives log probabilities along `axis`. For regression `axis` is None."""

    def __init__(self, site: Site, forward: Pass) -> None:
        self.model, self.task = site.model, task_of(forward.batch.criterion)
        output, target = (_nested.leaves(x)[0] for x in (forward.output, forward.batch.target))
        self.axis = {"classes": 1, "logits": -1, "probabilities": -1}.get(self.task or "")
        if self.task is None:
            self.axis = class_axis(output, target)

    def __call__(self, rows: Any) -> Tensor:
        # A model may edit its input.
        copies = _nested.map_leaves(lambda x: x.clone() if isinstance(x, Tensor) else x, rows)
        return self.read(_nested.call(self.model, copies))

    def read(self, outputs: Any) -> Tensor:
        output: Tensor = _nested.leaves(outputs)[0]
        if self.axis is None:
            return output
        if self.task == "probabilities":
            return stack([1 - output, output], -1).clamp(min=1e-7).log()
        if self.task == "logits":
            output = stack([output * 0, output], -1)
        elif self.task is None:  # under a user's loss, the model may end in a softmax
            sums_to_one = (output.sum(self.axis) - 1).abs().amax() < 1e-4
            output = where(sums_to_one & (output.amin() >= 0), output.clamp(1e-12).log(), output)
        return output.log_softmax(self.axis).clamp(min=-1e4)  # a masked class has 0·log 0, or 0

    def divergence(self, aim: Tensor, rows: Any) -> Tensor:
        """The mean KL divergence of the predictions from `aim`, or their mean squared error."""
        gap = aim - self(rows)
        return gap.square().mean() if self.axis is None else (aim.exp() * gap).sum(self.axis).mean()


class Consistency(Transforming):
    """Trains a changed row towards the class predicted for the plain one (Sohn et al., 2020).

    It adds strength · the mean cross-entropy, in which a row counts as zero unless that class has a
    probability of at least `threshold` in evaluation mode. In regression every row counts, with its
    squared error. The rows are those of `unlabeled=`, or else the labelled ones.

    `transform` and `shape` are as for `Augment`. Normal noise of deviation `noise` is added after
    the transform, which may be None, as for a table.
    """

    strength: Strength
    transform: Callable[[Any], Any] | None
    shape: Shape = None
    threshold: Strength = 0.95
    noise: Strength = field(default=0.0, kw_only=True)
    strengths: ClassVar = {"strength": math.inf, "threshold": UpTo(1), "noise": math.inf}
    p = 1.0  # every row is transformed
    uses_unlabeled: ClassVar = True
    exact_gradient: ClassVar = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.shape = checked_shape(self.shape)
        if self.transform is not None:
            self._check_transform()
        elif self.noise == 0:
            raise ValueError("Consistency needs a change of the rows: pass a transform, or noise=")

    def start(self, site: Site) -> None:
        super().start(site)
        site.state.update(judged=Tensor([0.0]), confident=Tensor([0.0]))  # numbers of rows

    def verify(self, site: Site) -> None:
        super().verify(site)
        if site.ending and site.state["judged"].item() and not site.state["confident"].item():
            # The text is always the same, so that Python shows it once in a whole search.
            problem = "no prediction reached its threshold: train longer, or lower threshold="
            warnings.warn(f"Consistency had no effect in a run, as {problem}", stacklevel=2)

    def penalty(self, site: Site, forward: Pass | None) -> Tensor | None:
        if (rows := _rows(self, site, forward)) is None or forward is None:
            return None
        predict = _Predictor(site, forward)
        with evaluation_mode(site.model):
            aim = predict(rows)
        change = functools.partial(self._changed, site)
        changed = site.symbols.after(self, change, Batch(rows, None, forward.batch.criterion)).input
        if (axis := predict.axis) is None:
            return predict.divergence(aim, changed) * site.levels["strength"].tensor
        best = aim.amax(axis, keepdim=True)
        chosen = (aim == best) & (best.exp() >= site.levels["threshold"].tensor)
        site.state["judged"].add_(len(chosen))
        site.state["confident"].add_(chosen.sum())
        return -(predict(changed) * chosen).sum(axis).mean() * site.levels["strength"].tensor

    def _changed(self, site: Site, batch: Batch) -> Batch:
        if self.transform is not None:
            batch = self._augmented(site, batch)
        if self.noise == 0:
            return batch

        def add(part: Tensor) -> Tensor:
            return noisy(part, site.generator.state, site.levels["noise"].array)

        return batch._replace(input=map_floats(self, add, batch.input, "pass a transform alone"))


class VirtualAdversarial(Regularizer):
    """Adds strength · the mean of KL(p(x) ‖ p(x + r)), with p(x) held fixed (Miyato et al., 2018).

    For each row, r is the step of length `radius` that changes the prediction most, as found by one
    power iteration. In regression the squared error stands in for the divergence. The rows are
    those of `unlabeled=`, or else the labelled ones. All three passes draw the same masks.
    """

    radius: Strength
    strength: Strength = 1.0
    strengths: ClassVar = {"radius": math.inf, "strength": math.inf}
    uses_unlabeled: ClassVar = True
    exact_gradient: ClassVar = False

    def penalty(self, site: Site, forward: Pass | None) -> Tensor | None:
        if (rows := _rows(self, site, forward)) is None or forward is None:
            return None
        parts = require_floats(self, rows, "there is no gradient, so use Consistency")
        predict, radius = _Predictor(site, forward), site.levels["radius"].tensor
        probes = _with_length([randn_like(part) for part in parts.values()], radius * PROBE)
        masks = tape.copy(site.generator.state)
        with no_grad():
            aim = predict(rows)

        def divergence(steps: Sequence[Tensor]) -> Tensor:
            tape.assign(site.generator.state, masks)
            moved = {path: parts[path] + step for path, step in zip(parts, steps, strict=True)}
            return predict.divergence(aim, site.symbols.kept(self, rows, with_parts(rows, moved)))

        probes = [probe.requires_grad_() for probe in probes]
        slopes = grad(divergence(probes), probes, materialize_grads=len(probes) > 1)
        return divergence(_with_length(slopes, radius)) * site.levels["strength"].tensor


class RDrop(Regularizer):
    """Runs each batch twice, with other masks, and pulls the two together (Liang et al., 2021).

    The objective is ½(L₁ + L₂) + strength/4 · (KL(p₁ ‖ p₂) + KL(p₂ ‖ p₁)). That is half the
    paper's, with its alpha as the strength. In regression the mean squared difference stands in for
    the two divergences. It needs dropout or noise in the model's layers.
    """

    strength: Strength
    strengths: ClassVar = {"strength": math.inf}
    order: ClassVar = 2  # it takes the criterion after all smoothing and mixing

    def start(self, site: Site) -> None:
        site.derived = Tensor([0.0]), Tensor([0.0])  # the sums of the strengths and the divergences

    def batch(self, site: Site, batch: Batch) -> Batch:
        site.notes[:] = [batch.criterion]
        return batch

    def penalty(self, site: Site, forward: Pass | None) -> Tensor | None:
        if forward is None:
            raise InactiveError(f"{self} needs the input: use active.loss(criterion, x, y)")
        if not site.model.training:
            return None
        if self.strength == 0:
            return forward.data_loss.new_zeros(())
        input, target, criterion = forward.batch
        output, predict = _nested.call(site.model, input), _Predictor(site, forward)
        first, second = predict.read(forward.output), predict.read(output)
        if predict.axis is None:
            each = (first - second).square()
        else:
            each = ((first.exp() - second.exp()) * (first - second)).sum(predict.axis)
        if predict.task == "classes" and each.shape == target.shape:
            counted = target != option_of(criterion, "ignore_index", -100)
            divergence = (each * counted).sum() / counted.sum().clamp(min=1)
        else:
            divergence = each.mean()
        strength = site.levels["strength"].tensor
        for total, term in zip(site.derived, (strength, divergence), strict=True):
            total.add_(term.detach())
        # This turns L₁ into the mean of both losses, unless a schedule has set the strength to 0.
        to_mean = (site.notes[0](output, target) - forward.data_loss) * (strength.sign() / 2)
        return to_mean + divergence * (strength / 4)

    def verify(self, site: Site) -> None:
        strengths, divergences = site.derived
        if strengths.item() > 0 and divergences.item() == 0:
            problem = "has no effect, as both passes gave the same outputs"
            if site.ending:
                raise InactiveError(f"{self} {problem}: add Dropout to the recipe or the model")
            site.warn(problem)  # a schedule may yet turn dropout on


def _with_length(steps: Sequence[Tensor], length: Tensor) -> list[Tensor]:
    """The parts of a step, scaled so that together they have this length in each row."""
    first, *others = (step.reshape(len(step), -1).square().sum(1) for step in steps)
    scale = length / sum(others, first).sqrt().clamp(min=1e-16)
    return [step * scale.reshape(-1, *[1] * (step.ndim - 1)) for step in steps]
