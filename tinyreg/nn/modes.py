"""Switching a model between training and evaluation, without losing the modes its user chose."""

from collections.abc import Container, Iterable, Iterator
from operator import attrgetter

from tinyreg.autograd.modes import mode
from tinyreg.nn.module import Module

_MODE = attrgetter("training", "_mode_set_by")


class evaluation_mode:
    """Evaluation mode without a graph. Each layer's own mode comes back afterwards.

    Entering gives a list of the layers, which spares the caller another walk over the model.
    """

    def __init__(self, model: Module) -> None:
        self.model = model

    def __enter__(self) -> list[Module]:
        self.enabled = mode.enabled
        layers = list(self.model.modules())
        self.modes = list(map(_MODE, layers))
        self.layers, self.overridden = layers, overrides_train(layers)
        try:
            if self.overridden:
                self.model.eval()
            else:
                for layer in layers:
                    layer.__dict__["training"] = False
        except BaseException:
            self.__exit__()
            raise
        mode.enabled = False
        return layers

    def __exit__(self, *exception: object) -> None:
        mode.enabled = self.enabled
        try:
            if self.overridden:  # a user's `eval` may have done more than set the flag
                for layer, (training, _) in zip(self.layers, self.modes, strict=True):
                    if layer.training != training:
                        layer.train(bool(training))
        finally:
            for layer, (training, set_by) in zip(self.layers, self.modes):  # noqa: B905
                layer.__dict__["training"] = training
                if layer._mode_set_by != set_by:
                    layer.__dict__["_mode_set_by"] = set_by


def start_training(model: Module, trained: Container[object]) -> None:
    """`model.train()`, except for layers that the user put in evaluation mode, and frozen norms.

    A parameter is frozen unless it is among `trained`.
    """
    layers = list(model.modules())
    evaluating = chosen = _chosen_for_evaluation(model, layers)
    if any(layer._buffer_names for layer in layers):
        evaluating = chosen | set(_frozen_norms(model, trained))
    if overrides_train(layers):
        model.train()
        for layer, training in [(m, m.training and m not in evaluating) for m in layers]:
            if layer.training != training:
                layer.train(training)
    else:
        # Another thread may be using a layer that stays in evaluation mode, so that layer must not
        # switch to training even briefly.
        for layer in layers:
            layer.__dict__["training"] = layer not in evaluating
    _note_choices(layers, chosen)


def end_training(model: Module) -> Module:
    """`model.eval()`, marked so that `start_training` later knows it was not the user's choice."""
    layers = list(model.modules())
    chosen = _chosen_for_evaluation(model, layers)
    model.eval()
    _note_choices(layers, chosen)
    return model


def overrides_train(layers: Iterable[Module]) -> bool:
    """Whether a switch of mode runs code of the user's, and so is more than setting flags."""
    return any(
        type(m).train is not Module.train
        or type(m).eval is not Module.eval
        or "train" in m.__dict__
        or "eval" in m.__dict__
        for m in layers
    )


def _note_choices(layers: list[Module], chosen: set[Module]) -> None:
    for layer in layers:
        layer.__dict__["_mode_set_by"] = "user" if layer in chosen else "fit"


def _chosen_for_evaluation(model: Module, layers: list[Module]) -> set[Module]:
    """The inner layers that the user put in evaluation mode, and that stay so during training."""
    chosen: set[Module] = set()
    if all(layer.training for layer in layers):
        return chosen

    def visit(parent: Module, parent_chosen: bool) -> None:
        for layer in parent.children():
            # If nobody is recorded as having set the mode, and it differs from the parent's, the
            # user assigned `layer.training` directly.
            own = layer._mode_set_by == "user" or (parent.training and not layer._mode_set_by)
            if not layer.training and (own or parent_chosen):
                chosen.add(layer)
            visit(layer, layer in chosen)

    # `model.eval()` alone does not mean that the layers should stay in evaluation mode during
    # training. It does mean that if the user then called, say, `model.head.train()`.
    visit(model, _was_set(model, False) and any(map(_was_set_to_train, layers)))
    return chosen


def _was_set(layer: Module, training: bool) -> bool:
    return layer._mode_set_by == "user" and layer.training == training


def _was_set_to_train(layer: Module) -> bool:
    return _was_set(layer, True) and any(p.requires_grad for p in layer.parameters())


def _frozen_norms(
    layer: Module, trained: Container[object], frozen: bool = False
) -> Iterator[Module]:
    """Frozen layers with running statistics. Those without parameters follow their parent."""
    if parameters := list(layer.parameters()):
        frozen = not any(p.requires_grad and p in trained for p in parameters)
    if frozen and _keeps_statistics(layer):
        yield layer
    for child in layer.children():
        yield from _frozen_norms(child, trained, frozen)


def _keeps_statistics(layer: Module) -> bool:
    """Judged by the names of its buffers, so that users' own normalization layers count too."""
    words = (
        ("running", "moving") if list(layer.children()) else ("running", "moving", "mean", "var")
    )
    return any(word in name for name in layer._buffer_names for word in words)
