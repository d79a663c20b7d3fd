"""`Module`: a tree of layers, parameters and buffers.

Members are ordinary attributes and nothing else, so reading one costs nothing extra.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, Self

from tinyreg._tensor import Tensor
from tinyreg.autograd.graph import Hook
from tinyreg.nn.parameter import Parameter


class Module:
    """The base of every layer and model. Subclasses define `forward`."""

    training = True
    _buffer_names: dict[str, bool] = {}  # and whether each is saved; replaced, never edited
    _forward_pre_hooks: dict[int, Callable[..., Any]] | None = None
    _forward_hooks: dict[int, Callable[..., Any]] | None = None

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the output. Call the module itself, so that its hooks run."""
        raise NotImplementedError(f"{type(self).__name__} has no forward method")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._forward_pre_hooks:
            for hook in list(self._forward_pre_hooks.values()):
                if (changed := hook(self, args)) is not None:
                    args = changed if isinstance(changed, tuple) else (changed,)
        output = self.forward(*args, **kwargs)
        if self._forward_hooks:
            for hook in list(self._forward_hooks.values()):
                if (changed := hook(self, args, output)) is not None:
                    output = changed
        return output

    def register_forward_pre_hook(self, hook: Callable[..., Any]) -> Hook:
        """Call `hook(module, args)` before `forward`. What it returns replaces the arguments."""
        return Hook(vars(self).setdefault("_forward_pre_hooks", {}), hook)

    def register_forward_hook(self, hook: Callable[..., Any]) -> Hook:
        """Call `hook(module, args, output)` after `forward`. What it returns replaces the output."""
        return Hook(vars(self).setdefault("_forward_hooks", {}), hook)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add a tensor that is part of the state but is not trained."""
        self._buffer_names = self._buffer_names | {name: persistent}
        setattr(self, name, tensor)

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The direct submodules, with their names."""
        return (
            (name, value) for name, value in list(vars(self).items()) if isinstance(value, Module)
        )

    def named_modules(
        self, memo: set[Module] | None = None, prefix: str = ""
    ) -> Iterator[tuple[str, Module]]:
        """This module and all below it, each once, with their dotted names."""
        memo = set() if memo is None else memo
        if self not in memo:
            memo.add(self)
            yield prefix, self
            for name, child in self.named_children():
                yield from child.named_modules(memo, _dotted(prefix, name))

    def named_parameters(
        self, prefix: str = "", recurse: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """Each parameter once, with its dotted name."""
        return self._named(
            prefix, recurse, lambda module, name, value: isinstance(value, Parameter)
        )

    def named_buffers(self, prefix: str = "", recurse: bool = True) -> Iterator[tuple[str, Tensor]]:
        """Each buffer once, with its dotted name."""
        return self._named(
            prefix, recurse, lambda module, name, value: name in module._buffer_names
        )

    def _named(self, prefix: str, recurse: bool, wanted: Callable[..., bool]) -> Iterator[Any]:
        seen = set()
        for path, module in self.named_modules(prefix=prefix) if recurse else [(prefix, self)]:
            for name, value in list(vars(module).items()):
                if value is not None and wanted(module, name, value) and value not in seen:
                    seen.add(value)
                    yield _dotted(path, name), value

    def modules(self) -> Iterator[Module]:
        """This module and all below it."""
        return (module for _, module in self.named_modules())

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """Each parameter once."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """Each buffer once."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def train(self, mode: bool = True) -> Self:
        """Switch this module and all below it to training, or to evaluation."""
        vars(self)["training"] = mode
        for _, child in self.named_children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """Switch to evaluation: no dropout, and batch norm uses its running statistics."""
        return self.train(False)


def _dotted(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name
